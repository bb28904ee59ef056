"""--resume and --overwrite lose nothing, in every command that trains."""

import json
import os
import shutil
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest
from matplotlib.figure import Figure
from PIL import Image

import generative_zoo as zoo
from envs import learn, train_controller
from generative_zoo.data.image_files import write_image
from generative_zoo.data.image_sets import generate_shapes
from mocap.dataset import Dataset
from motionvae import Character, RunOptions
from motionvae.character.io import directory as character_directory
from motionvae.options import ControllerRecipe, StyleRecipe
from motionvae.trainer import context as trainer_context
from motionvae.trainer import loop

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

MODEL_FLAGS = "--steps 2 --batch 8 --hidden 8 --encoder-hidden 8 --latent 2 --quiet"
STYLE_FLAGS = "--steps 2 --size 32 --weights {vgg} --quiet"
COMMANDS = {
    "train": "train {data} -o {out} " + MODEL_FLAGS,
    "build": "build {clips} -o {out} --controller-steps 2 " + MODEL_FLAGS,
    "train-controller": "train-controller {out} --steps 2 --horizon 4 --characters 2 --quiet",
    "vae": "zoo vae {images} -o {out} --steps 2 --hidden 4 --quiet",
    "gan": "zoo gan {images} -o {out} --steps 2 --hidden 4 --quiet",
    "dcgan": "zoo dcgan {images} -o {out} --steps 2 --width 2 --batch 4 --quiet",
    "meta": "zoo meta {images} -o {out} --steps 2 --tasks 1 --quiet",
    "style": "zoo style {image} {image} -o {out}.png " + STYLE_FLAGS,
    "fast-style": "zoo fast-style {images} {image} -o {out} --crop 16 --width 2 " + STYLE_FLAGS,
}
USER_CONTENT = b"the user's own"
HDF5_SIGNATURE = b"\x89HDF"


@pytest.fixture(autouse=True)
def stub_slow_stages(monkeypatch):
    """Reports, plots and the first stage of `zoo meta` take seconds, and are tested elsewhere."""

    def write_stub_report(directory, data, report, overwrite):
        report.write_text("<!doctype html><meta charset=utf-8><title>Character report</title>")
        return {"mocap": {}, "random": {}}

    monkeypatch.setattr("envs.evaluation.evaluate.evaluate", write_stub_report)
    monkeypatch.setattr("motionvae.trainer.logs.create_log_figure", lambda _: Figure((3.2, 2.6)))
    monkeypatch.setitem(zoo.options.PRETRAINING_RECIPES, "vae", zoo.VAERecipe(2, hidden=4))


@pytest.fixture(scope="module")
def image_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("images")
    for index, image in enumerate(generate_shapes(20).values):
        write_image(directory / str(index % 2) / f"{index}.png", image)
    return directory


@pytest.fixture
def workspace(tmp_path):
    """The directory that holds all that the commands write."""
    (tmp_path / "workspace").mkdir()
    return tmp_path / "workspace"


@pytest.fixture
def output(workspace):
    """The commands' output directory."""
    return workspace / "out"


@pytest.fixture
def source_directory(walk_file, tmp_path):
    return shutil.copytree(walk_file.parent, tmp_path / "clips")


@pytest.fixture
def run_command(
    run_cli, dataset, source_directory, image_directory, vgg_file, trained_directory, output
):
    """A function that runs one of COMMANDS by its name, with more flags."""
    paths = {
        "data": dataset.path,
        "clips": source_directory,
        "out": output,
        "vgg": vgg_file,
        "images": image_directory,
        "image": image_directory / "0/0.png",
    }

    def run_named_command(name, *flags, fails=False):
        if name == "train-controller" and not output.exists():
            shutil.copytree(trained_directory, output)
        arguments = [word.format(**paths) for word in COMMANDS[name].split()]
        return run_cli(*arguments, *flags, fails=fails)

    return run_named_command


@pytest.fixture(scope="module")
def finished_run_cache(tmp_path_factory):
    return tmp_path_factory.mktemp("finished_runs")


@pytest.fixture
def restore_finished_run(run_command, workspace, finished_run_cache):
    """A function that fills the empty workspace with a command's result. Each is trained once."""

    def restore_run(name):
        cached_directory = finished_run_cache / name
        if cached_directory.exists():
            shutil.copytree(cached_directory, workspace, dirs_exist_ok=True)
        else:
            assert "already done" not in run_command(name)
            shutil.copytree(workspace, cached_directory)

    return restore_run


@contextmanager
def interrupt_at(module, function_name):
    """Raise KeyboardInterrupt at the first call of a function, and expect the command to exit."""

    def raise_interrupt(*_, **__):
        raise KeyboardInterrupt

    with pytest.MonkeyPatch.context() as monkeypatch, pytest.raises(SystemExit, match="130"):
        monkeypatch.setattr(module, function_name, raise_interrupt)
        yield


def read_files(directory):
    """Return the content of every file but the locks, by its relative path."""
    paths = (path for path in directory.rglob("*") if path.is_file() and path.name != ".lock")
    return {path.relative_to(directory).as_posix(): path.read_bytes() for path in paths}


def write_user_files(directory, *names):
    """Write files that no command owns, and return them as `read_files` would."""
    for name in names:
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_bytes(USER_CONTENT)
    return dict.fromkeys(names, USER_CONTENT)


@pytest.mark.parametrize("name", COMMANDS)
def test_resume_without_checkpoint_is_refused(run_command, restore_finished_run, name):
    assert "no checkpoint to resume" in run_command(name, "--resume", fails=True)
    restore_finished_run(name)  # the refusal must not block a first run


@pytest.mark.parametrize("name", COMMANDS)
def test_repeating_finished_run_changes_nothing(run_command, restore_finished_run, workspace, name):
    restore_finished_run(name)
    before = read_files(workspace)
    assert "already exists" in run_command(name, fails=True)
    assert "already done" in run_command(name, "--resume")
    assert "--overwrite" in run_command(name, "--resume", "--seed", 1, fails=True)
    assert read_files(workspace) == before


@pytest.mark.parametrize("name", COMMANDS)
def test_resume_after_checkpoints_are_deleted_changes_nothing(
    run_command, restore_finished_run, workspace, name
):
    restore_finished_run(name)
    for training_directory in list(workspace.rglob("training")):
        shutil.rmtree(training_directory)
    before = read_files(workspace)
    if name == "build":
        assert "already done" in run_command(name, "--resume")
    else:
        assert "is finished work" in run_command(name, "--resume", fails=True)
    assert read_files(workspace) == before


@pytest.mark.parametrize("name", ["train", "build", "train-controller", "vae", "meta", "style"])
def test_run_interrupted_in_first_epoch_resumes_or_restarts(run_command, workspace, name):
    def read_results():
        files = read_files(workspace)
        return {path: content for path, content in files.items() if "training/" not in path}

    for _ in range(2):  # the second start needs no --overwrite, since there is no result yet
        with interrupt_at(loop, "_validate"):
            run_command(name)
    run_command(name, "--resume")
    old_results = read_results()

    changed_flags = ["--steps", 3] if name == "style" else ["--seed", 1]
    with interrupt_at(loop, "_validate"):
        run_command(name, "--overwrite", *changed_flags)
    assert read_results() == old_results
    assert "already done" not in run_command(name, "--resume", *changed_flags)
    assert read_results() != old_results
    assert len(read_results()) == len(old_results)
    assert "already done" in run_command(name, "--resume", *changed_flags)


def test_checkpoint_does_not_replace_later_character(
    run_command, workspace, output, trained_directory
):
    with interrupt_at(loop, "write_log"):
        run_command("train")
    ignore = shutil.ignore_patterns("training")
    shutil.copytree(trained_directory, output, dirs_exist_ok=True, ignore=ignore)
    before = read_files(workspace)
    assert "of another run" in run_command("train", "--resume", fails=True)
    assert read_files(workspace) == before


@pytest.mark.parametrize("flags", [[], ["--overwrite"], ["--resume"]], ids=str)
@pytest.mark.parametrize("name", [name for name in COMMANDS if name != "train-controller"])
def test_foreign_directory_is_refused(run_command, workspace, name, flags):
    directory = "out.png.run" if name == "style" else "out"
    file_names = ("character.json", "model.safetensors", "training/data.h5", "report.html")
    user_files = write_user_files(workspace, *(f"{directory}/{file}" for file in file_names))
    assert "holds no motionvae" in run_command(name, *flags, fails=True)
    assert read_files(workspace) == user_files


@pytest.mark.parametrize(
    ("first_name", "second_name", "message"),
    [
        ("vae", "train", "holds no motionvae character"),
        ("train", "vae", "holds no motionvae zoo model"),
    ],
)
def test_character_and_zoo_model_cannot_share_directory(
    run_command, restore_finished_run, first_name, second_name, message
):
    restore_finished_run(first_name)
    assert message in run_command(second_name, "--overwrite", fails=True)


def test_retraining_deletes_only_own_files(run_command, restore_finished_run, output, dataset):
    restore_finished_run("build")
    built_names = set(read_files(output))
    old_weights = next(output.glob("weights-*"))
    controllers = output / "controllers"
    controller_runs = output / "training/controllers"
    shutil.copy(old_weights, output / "weights-best.safetensors")
    shutil.copy(controllers / "joystick.safetensors", controllers / "good.safetensors")
    shutil.copytree(controller_runs / "joystick", controller_runs / "good")
    shutil.copy(dataset.path, output / "training/data.h5")
    write_user_files(output, "weights-0123456789abcdef.safetensors")
    write_user_files(controllers, "target.safetensors")
    write_user_files(controller_runs, "joystick/notes.txt", "my notes/log.csv")
    user_files = {
        name: content for name, content in read_files(output).items() if name not in built_names
    }
    user_files |= write_user_files(output, "report.html")

    run_command("train", "--overwrite", "--seed", 1)
    after = read_files(output)
    assert user_files.items() <= after.items()
    assert after.keys() - user_files.keys() == {
        "character.json",
        f"weights-{Character.load(output).compute_fingerprint()['decoder']}.safetensors",
        "training/model/checkpoint.safetensors",
        "training/model/log.csv",
        "training/model/loss.png",
        "replaced/1/character.json",
        f"replaced/1/{old_weights.name}",
        "replaced/1/controllers/joystick.safetensors",
        "replaced/1/controllers/good.safetensors",
    }


@pytest.mark.parametrize(
    ("name", "path"),
    [
        ("build", "out/report.html"),
        ("build", "out/report.json"),
        ("build", "out/training/imported.h5"),
        ("build", "out/controllers/joystick.safetensors"),
        ("train", "out/character.json"),
        ("train", "out/training/model/log.csv"),
        ("train-controller", "out/controllers/joystick.safetensors"),
        ("train-controller", "out/training/controllers/joystick/checkpoint.safetensors"),
        ("vae", "out/model.safetensors"),
        ("meta", "out/samples.png"),
        ("fast-style", "out/samples.png"),
        ("style", "out.png.run/training/loss.png"),
    ],
)
def test_user_file_at_output_path_is_refused_before_any_write(
    run_command, restore_finished_run, workspace, name, path
):
    restore_finished_run(name)
    if path.endswith(".png"):
        Image.new("RGB", (320, 260), "red").save(workspace / path)
    else:
        write_user_files(workspace, path)
    before = read_files(workspace)
    error = run_command(name, "--overwrite", "--seed", 1, fails=True)
    assert path in error
    assert "move it away" in error
    assert read_files(workspace) == before


def test_resume_completes_interrupted_replacement(run_command, restore_finished_run, output):
    restore_finished_run("build")
    with interrupt_at(character_directory, "remove_controller"):
        run_command("train", "--seed", 1, "--overwrite")
    assert not Character.load(output).controllers
    run_command("train", "--seed", 1, "--resume")
    assert len(list(output.glob("weights-*"))) == 1
    current_names = [name for name in read_files(output) if not name.startswith("replaced/")]
    assert not [name for name in current_names if "joystick" in name or "report" in name]


@pytest.fixture
def run_adapt(run_cli, restore_finished_run, output, image_directory, tmp_path):
    """A function that adapts a copy of the VAE in `output`, with the given -o and flags."""
    restore_finished_run("vae")
    model = shutil.copytree(output, tmp_path / "start")

    def adapt_model(*arguments, fails=False):
        return run_cli("zoo", "adapt", model, image_directory / "0", "-o", *arguments, fails=fails)

    return adapt_model


def test_adapt_refuses_foreign_directory(run_adapt, workspace):
    user_files = write_user_files(workspace / "album", "samples.png")
    assert "holds no motionvae" in run_adapt(workspace / "album", "--overwrite", fails=True)
    assert read_files(workspace / "album") == user_files


def test_adapt_refuses_existing_model(run_adapt, output):
    assert "already exists" in run_adapt(output, fails=True)


def test_adapt_replaces_model_and_its_training_files(run_adapt, run_command, workspace, output):
    user_files = write_user_files(workspace, "out/training/notes.txt")
    run_adapt(output, "--overwrite")
    expected_names = {*user_files, "out/model.safetensors", "out/samples.png"}
    assert read_files(workspace).keys() == expected_names
    assert "is finished work" in run_command("vae", "--resume", fails=True)


@pytest.mark.parametrize("flags", [[], ["--overwrite"]], ids=str)
def test_export_keeps_foreign_json_file(run_cli, workspace, flags):
    (workspace / "hero.json").write_text('{"my": "scene"}')
    error = run_cli("export", "-o", workspace / "hero.onnx", *flags, fails=True)
    assert "hero.json: is not" in error
    assert read_files(workspace) == {"hero.json": b'{"my": "scene"}'}


def test_export_replaces_own_json_file(run_cli, workspace):
    (workspace / "hero.json").write_text('{"format": "motionvae export", "version": 1}')
    run_cli("export", "-o", workspace / "hero.onnx", "--overwrite")
    assert "joints" in json.loads((workspace / "hero.json").read_text())


def test_meta_loads_starting_model_once(
    run_command, restore_finished_run, workspace, output, monkeypatch
):
    restore_finished_run("vae")
    start = shutil.move(output, workspace / "start")
    load_model = zoo.load
    loaded_paths = []

    def record_load(path):
        loaded_paths.append(path)
        return load_model(path)

    monkeypatch.setattr(zoo, "load", record_load)
    run_command("meta", "--from", start)
    assert loaded_paths == [start]


def test_zoo_resume_detects_changed_labels(run_command, image_directory, output):
    relabelled = zoo.load_images(image_directory)
    relabelled.labels[0] = 1
    with interrupt_at(loop, "write_log"):
        run_command("gan")
    with pytest.raises(ValueError, match="its labelling has changed"):
        zoo.train(zoo.GANRecipe(steps=2, hidden=4), relabelled, output, RunOptions(resume=True))


def edit_last_digit(path):
    """Change the file's content, but neither its size nor its modification time."""
    text = path.read_text().rstrip()
    status = path.stat()
    path.write_text(text[:-1] + ("1" if text[-1] != "1" else "2") + "\n")
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))


@pytest.mark.parametrize("is_finished", [False, True])
def test_resumed_build_detects_changed_sources(
    run_command, source_directory, workspace, tmp_path, is_finished
):
    first_clip = source_directory / "walk.bvh"
    second_clip = Path(shutil.copy(first_clip, source_directory / "second.bvh"))
    added_clip = source_directory / "added.bvh"
    rig_file = Path(shutil.copy(first_clip, tmp_path / "rig.bvh"))
    original_content = first_clip.read_bytes()
    if is_finished:
        run_command("build", "--rig", rig_file)
    else:
        with interrupt_at(loop, "write_log"):
            run_command("build", "--rig", rig_file)
    before = read_files(workspace)

    for change_sources in (
        lambda: edit_last_digit(first_clip),
        lambda: shutil.copy(first_clip, added_clip),
        second_clip.unlink,
        lambda: edit_last_digit(rig_file),
    ):
        change_sources()
        error = run_command("build", "--rig", rig_file, "--resume", fails=True)
        assert "its mocap has changed" in error
        assert read_files(workspace) == before
        added_clip.unlink(missing_ok=True)
        for path in (rig_file, first_clip, second_clip):
            path.write_bytes(original_content)

    renamed_rig_file = rig_file.rename(tmp_path / "skeleton.bvh")  # which is not a change
    resume_output = run_command("build", "--rig", renamed_rig_file, "--resume")
    assert ("already done" in resume_output) == is_finished


def test_finished_build_contains_no_mocap(run_command, output, tmp_path):
    with interrupt_at(loop, "write_log"):
        run_command("build")
    partial_file = output / "training/.imported.123.partial.h5"  # as a killed import leaves it
    shutil.copy(output / "training/imported.h5", partial_file)
    assert "deleted the build's own copy" in run_command("build", "--resume")
    files = read_files(output)
    assert not [name for name, content in files.items() if content.startswith(HDF5_SIGNATURE)]
    assert not [name for name, content in files.items() if str(tmp_path).encode() in content]


def test_new_import_equals_deleted_data_set_of_build(
    run_command, run_cli, source_directory, output, tmp_path
):
    """`evaluate --data` relies on this to recognise a character's own data."""
    with interrupt_at(loop, "write_log"):
        run_command("build")
    build_checksum = Dataset(output / "training/imported.h5").compute_checksum()
    run_command("build", "--resume")
    run_cli("import", source_directory, "-o", tmp_path / "again.h5")
    reimported = Dataset(tmp_path / "again.h5")
    assert reimported.compute_digest() == Character.load(output).metadata["data"]
    assert reimported.compute_checksum() == build_checksum


def test_data_set_of_build_is_deleted_only_by_build(run_command, workspace, output):
    with interrupt_at(loop, "write_log"):
        run_command("build")
    run_command("train", "--overwrite")
    assert (output / "training/imported.h5").exists()
    assert "a rollout needs" in run_command("build", "--overwrite", "--rollout", 500, fails=True)
    assert not list(workspace.rglob("*.h5"))


def test_user_data_set_at_path_of_build_is_kept(run_command, restore_finished_run, output, dataset):
    restore_finished_run("build")
    user_dataset = Path(shutil.copy(dataset.path, output / "training/imported.h5"))
    assert "already done" in run_command("build", "--resume")
    assert "move it away" in run_command("build", "--overwrite", fails=True)
    run_command("train", "--overwrite", "--seed", 1)
    assert user_dataset.read_bytes() == dataset.path.read_bytes()


def test_new_controller_warns_of_stale_report(restore_finished_run, output):
    restore_finished_run("build")
    with pytest.warns(UserWarning, match=r"report.json are from before .* evaluate"):
        train_controller(output, "joystick", ControllerRecipe(steps=1), RunOptions(overwrite=True))


@pytest.mark.parametrize("name", ["gan", "fast-style"])
def test_resume_of_other_model_kind_names_stored_kind(run_command, restore_finished_run, name):
    restore_finished_run("vae")
    assert "`zoo vae` resumes" in run_command(name, "--resume", fails=True)


def test_inspect_ignores_copy_of_controller(restore_finished_run, run_cli, output):
    restore_finished_run("build")
    controllers = output / "controllers"
    shutil.copy(controllers / "joystick.safetensors", controllers / "backup.safetensors")
    assert json.loads(run_cli("inspect", output, "--json"))["controllers"] == ["joystick"]


def test_resuming_finished_fine_tuning_in_place_changes_nothing(
    run_command, restore_finished_run, workspace, output
):
    restore_finished_run("train")
    fine_tune = ("train", "--from", output)
    run_command(*fine_tune, "--resume", fails=True)  # no fine-tuning has started
    run_command(*fine_tune, "--overwrite")
    before = read_files(workspace)
    assert "already done" in run_command(*fine_tune, "--resume")
    assert "seed 0, not 1" in run_command(*fine_tune, "--resume", "--seed", 1, fails=True)
    assert read_files(workspace) == before


@pytest.fixture
def character_with_learnt_style(restore_finished_run, run_cli, walk_file, output):
    restore_finished_run("build")
    flags = ["--style", "stroll", "--style-steps", 1, "--quiet"]
    run_cli("learn", output, walk_file, "-o", output, *flags)
    return Character.load(output)


def test_rebuild_archives_character_with_learnt_style(
    run_command, character_with_learnt_style, output
):
    run_command("build", "--overwrite", "--seed", 1)
    archived = Character.load(output / "replaced/1")
    assert archived.compute_fingerprint() == character_with_learnt_style.compute_fingerprint()
    assert archived.styles == ["stroll"]
    assert archived.joystick.is_trained


@pytest.mark.usefixtures("character_with_learnt_style")
def test_rebuild_with_same_weights_keeps_learnt_style(run_command, output):
    run_command("build", "--overwrite")
    assert Character.load(output).styles == ["stroll"]


def test_rebuild_that_retrains_every_part_archives_nothing(
    run_command, source_directory, walk_file, output
):
    (source_directory / "styles/stroll").mkdir(parents=True)
    shutil.copy(walk_file, source_directory / "styles/stroll")
    run_command("build", "--style-steps", 1)
    run_command("build", "--style-steps", 1, "--overwrite", "--seed", 1)
    assert Character.load(output).styles == ["stroll"]
    assert not (output / "replaced").exists()


def test_learn_in_place_refuses_concurrent_run(restore_finished_run, walk_file, output):
    restore_finished_run("build")
    arguments = ["learn", output, walk_file, "-o", output, "--style", "stroll"]
    errors = []

    def run_concurrent_learn(_):
        command = [sys.executable, "-m", "motionvae_cli", *arguments]
        errors.append(subprocess.run(command, capture_output=True, text=True).stderr)

    recipe = StyleRecipe(style_steps=1)
    learn(output, walk_file, output, style="stroll", recipe=recipe, imported=run_concurrent_learn)
    assert "another run is writing here" in errors[0]


@pytest.mark.parametrize("name", ["train", "train-controller", "vae"])
def test_result_written_before_lock_is_taken_is_kept(
    run_command, restore_finished_run, output, monkeypatch, tmp_path, name
):
    restore_finished_run(name)
    finished = shutil.move(output, tmp_path / "finished")
    lock_directory = trainer_context.lock_directory

    def finish_other_run_and_lock(directory):
        shutil.copytree(finished, output, dirs_exist_ok=True)
        return lock_directory(directory)

    monkeypatch.setattr(trainer_context, "lock_directory", finish_other_run_and_lock)
    assert "already exists" in run_command(name, "--seed", 1, fails=True)
    assert read_files(output) == read_files(finished)
