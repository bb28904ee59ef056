"""Adding styles and actions to a character. This needs none of its original mocap."""

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from pathlib import Path
from tempfile import TemporaryDirectory

from mocap.dataset import Dataset
from mocap.errors import format_parameter, format_run_option, require
from mocap.formats import is_dataset
from mocap.importing import ImportOptions, import_motion
from mocap.io.files import check_new_directory, lock_directory
from mocap.rigging.bone_matching import is_same_rig
from mocap.tags import PLAIN, Tag, create_tag
from motionvae.character.actions import Action
from motionvae.character.character import Character
from motionvae.character.io.directory import SKILL_FORMATS, copy_character, get_skill_path
from motionvae.character.io.manifest import BUNDLED_DIRECTORY, check_outside_package, read_manifest
from motionvae.character.io.skill_store import read_meta_start, write_meta_start, write_skill
from motionvae.character.styles import Style
from motionvae.options import RunOptions, StyleRecipe
from motionvae.storage.ownership import check_replaceable, matches_format
from motionvae.trainer.context import TrainingContext

from .skills import check_tagged_spans, train_initial_style, train_skill

DEFAULT_LEARN_STEPS = 90  # for each style; these take a minute on two slow cores
DEFAULT_BUILD_STEPS = 300  # for each style; six styles then take about as long as the plain gait


def learn(
    character: str | Path | None,
    sources: Sequence[str | Path] | str | Path,
    output: str | Path,
    *,
    style: str | None = None,
    action: str | None = None,
    recipe: StyleRecipe | None = None,
    reading: ImportOptions | None = None,
    options: RunOptions | None = None,
    imported: Callable[[Dataset], None] = lambda dataset: None,
) -> Character:
    """Add styles or actions from `sources` to a character, write it to `output` and return it.

    `character` is its directory, or None for the bundled one. `output` is a new directory, or the
    character's own. With `style` or `action`, all of `sources` has that name; with neither, their
    directories or a tags.csv tag them. `reading` holds the import options, and `imported` is called
    with the data set before training.
    """
    directory = BUNDLED_DIRECTORY if character is None else Path(character)
    output = Path(output)
    recipe = recipe or StyleRecipe()
    context = TrainingContext(options or RunOptions())
    tag = _create_requested_tag(style, action)
    is_in_place = output.resolve() == directory.resolve()
    read_manifest(directory)  # raises unless it holds a character
    _check_output(output, is_in_place)

    # In place, the lock is held from before the character is read until it is written.
    lock = lock_directory(directory) if is_in_place and context.rank == 0 else nullcontext()
    with lock, TemporaryDirectory() as temporary_directory:
        base = _load_character(directory, context)
        dataset = _load_dataset(base, sources, Path(temporary_directory, "clips.h5"), reading, tag)
        imported(dataset)
        _check_tags(dataset, directory, recipe, context.options)
        skills, new_initial_style = _train_skills(base, directory, dataset, recipe, context)
        if context.rank == 0:
            writer = nullcontext(directory) if is_in_place else copy_character(directory, output)
            with writer as target_directory:
                _write_skills(target_directory, base, skills, new_initial_style)
    context.barrier()
    return Character.load(output)


def learn_for_build(
    directory: Path, dataset: Dataset, recipe: StyleRecipe, options: RunOptions
) -> None:
    """Add each of the data set's styles and actions that the character in `directory` lacks."""
    context = TrainingContext(options)
    missing_tags = [
        tag for tag in dataset.get_tagged_spans() if not get_skill_path(directory, tag).exists()
    ]
    context.barrier()  # every process lists the missing tags before rank 0 writes one
    character = Character.load(directory).move_to_device(context.device)
    steps = recipe.style_steps or DEFAULT_BUILD_STEPS
    for tag in missing_tags:
        skill = train_skill(character, dataset, tag, steps, context)
        if context.rank == 0:
            write_skill(directory, skill)
    if recipe.meta:
        initial_style = train_initial_style(character, dataset, recipe.meta, context)
        if context.rank == 0:
            write_meta_start(directory, initial_style)


def _create_requested_tag(style: str | None, action: str | None) -> Tag | None:
    require(
        style is None or action is None,
        f"give {format_parameter('style')} or {format_parameter('action')}, not both",
    )
    if style is not None:
        tag = create_tag("style", style)
        require(tag != PLAIN, "the plain style is the character's own; choose another name")
        return tag
    return None if action is None else create_tag("action", action)


def _check_output(output: Path, is_in_place: bool) -> None:
    check_outside_package(output)
    if not is_in_place:
        check_new_directory(output, "a new folder, or the character's own to add to it")


def _load_character(directory: Path, context: TrainingContext) -> Character:
    character = Character.load(directory).move_to_device(context.device)
    require(
        character.joystick.is_trained,
        f"{directory}: has no joystick controller yet; run train-controller",
    )
    return character


def _load_dataset(
    character: Character,
    sources: Sequence[str | Path] | str | Path,
    import_path: Path,
    import_options: ImportOptions | None,
    tag: Tag | None,
) -> Dataset:
    """Open `sources` if it is a data set, or else import it to `import_path` on the rig."""
    paths = [sources] if isinstance(sources, str | Path) else sources
    if len(paths) == 1 and is_dataset(Path(paths[0])):
        dataset = Dataset(paths[0])
        require(not tag, f"{dataset.path}: a data set has its own tags, so name no style or action")
        require(
            is_same_rig(character.rig, dataset.rig),
            f"{dataset.path}: is on another rig than the character; name the motion files instead",
        )
    else:
        require(
            not (import_options and import_options.rig),
            f"the clips are put on the character's rig, so {format_parameter('rig')} has no use",
        )
        dataset = import_motion(paths, import_path, import_options, onto=character.rig, tag=tag)
    dataset.rig = character.rig
    return dataset


def _check_tags(
    dataset: Dataset, directory: Path, recipe: StyleRecipe, options: RunOptions
) -> None:
    """Raise InputError unless there are tags, and each can be learnt and written."""
    tagged_spans = dataset.get_tagged_spans()
    require(
        tagged_spans,
        f"no clip is a style or an action; give {format_parameter('style')} NAME or "
        f"{format_parameter('action')} NAME, or put the clips in styles/NAME or actions/NAME",
    )
    check_tagged_spans(tagged_spans, recipe)
    for tag in tagged_spans:
        path = get_skill_path(directory, tag)
        check_replaceable(path, matches_format(SKILL_FORMATS[tag.kind]), tag.kind)
        require(
            options.overwrite or not path.exists(),
            f"the character has the {tag.kind} {tag.name} already; "
            f"{format_run_option('overwrite')} replaces it",
        )


def _train_skills(
    character: Character,
    directory: Path,
    dataset: Dataset,
    recipe: StyleRecipe,
    context: TrainingContext,
) -> tuple[list[Style | Action], Style | None]:
    """Return a skill for each tag, and the initial style if `recipe.meta` trains a new one."""
    initial_style = read_meta_start(directory, character.compute_fingerprint())
    if recipe.meta:
        initial_style = train_initial_style(character, dataset, recipe.meta, context)
    steps = recipe.style_steps or DEFAULT_LEARN_STEPS
    skills = [
        train_skill(character, dataset, tag, steps, context, initial_style)
        for tag in dataset.get_tagged_spans()
    ]
    return skills, initial_style if recipe.meta else None


def _write_skills(
    directory: Path, character: Character, skills: list[Style | Action], initial_style: Style | None
) -> None:
    """Write the skills of `character`, unless another run has replaced it in the meantime."""
    require(
        read_manifest(directory)["decoder"] == character.compute_fingerprint()["decoder"],
        "the character was replaced while it was learning; run learn again",
    )
    for skill in skills:
        write_skill(directory, skill)
    if initial_style is not None:
        write_meta_start(directory, initial_style)
