from motionvae import Character
from motionvae.character.io.manifest import BUNDLED_DIRECTORY


def test_fine_tuning_inherits_preset_and_flags_of_base(run_cli, dataset, tmp_path):
    flags = "--preset paper --clips take1 --steps 4 --batch 8 --hidden 8 --quiet"
    base = tmp_path / "base"
    run_cli("train", dataset.path, "-o", base, *flags.split())
    run_cli("train", dataset.path, "-o", tmp_path / "tuned", "--from", base, "--steps", 2)
    recipe = Character.load(tmp_path / "tuned").recipe
    assert (recipe.experts, recipe.latent, recipe.hidden) == (6, 32, 8)


def test_training_controller_into_package_is_refused(run_cli):
    assert "read-only" in run_cli("train-controller", BUNDLED_DIRECTORY, "--overwrite", fails=True)
