"""The `zoo` commands. Each is a dataclass of flags with an `execute` method."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import tyro
from tyro.conf import Positional

import generative_zoo as zoo
from generative_zoo.directory import (
    PRETRAINED_DIRECTORY,
    check_model_directory,
    get_image_run,
    get_model_run,
    read_model_kind,
)
from generative_zoo.options import PRETRAINING_RECIPES
from mocap.errors import require
from mocap.io.files import check_not_input, check_output, lock_directory
from motionvae.options import RunOptions

from ..common import OutputPath, parse_command, parse_known_flags, print_line

if TYPE_CHECKING:
    from generative_zoo.data.image_sets import Images

VALIDATION_INTERVAL = 50  # a VAE holds out one image in this many
MAX_SAMPLE_COUNT = 10_000
MIN_GRID_COLUMNS = 10
BACKGROUND_SAMPLE_COUNT = 10  # samples whose median value estimates a model's background
MAX_BACKGROUND_DIFFERENCE = 0.7  # of values from 0 to 1; more means that the images are inverted

ImageSource = Annotated[
    Positional[str],
    tyro.conf.arg(
        metavar="IMAGES",
        help="IDX files, a directory or zip of pictures, mnist, fashion-mnist, or shapes.",
    ),
]


@dataclass(frozen=True, kw_only=True)
class TrainingCommand:
    """The arguments of the commands that train a model on a set of images."""

    source: ImageSource = "shapes"
    output: OutputPath
    """The model's directory."""
    data_options: zoo.DataOptions = field(default_factory=zoo.DataOptions)
    run_options: RunOptions = field(default_factory=RunOptions)


@dataclass(frozen=True, kw_only=True)
class Gan(TrainingCommand):
    """Train a GAN of multilayer perceptrons.

    Example:
      motionvae zoo gan mnist -o gan
    """

    recipe: zoo.GANRecipe = field(default_factory=zoo.GANRecipe)

    def execute(self) -> None:
        images = zoo.load_images(self.source, self.data_options)
        zoo.train(self.recipe, images, self.output, self.run_options)


@dataclass(frozen=True, kw_only=True)
class Dcgan(Gan):
    """Train a convolutional GAN.

    Example:
      motionvae zoo dcgan pictures -o dcgan
    """

    recipe: zoo.DCGANRecipe = field(default_factory=zoo.DCGANRecipe)  # type: ignore[assignment]


@dataclass(frozen=True, kw_only=True)
class Vae(TrainingCommand):
    """Train a VAE. One image in fifty is held out for validation.

    Example:
      motionvae zoo vae mnist -o vae
    """

    recipe: zoo.VAERecipe = field(default_factory=zoo.VAERecipe)

    def execute(self) -> None:
        import torch

        images = zoo.load_images(self.source, self.data_options)
        is_held_out = torch.arange(1, len(images) + 1) % VALIDATION_INTERVAL == 0
        zoo.train(
            self.recipe, images[~is_held_out], self.output, self.run_options, images[is_held_out]
        )


@dataclass(frozen=True, kw_only=True)
class Meta(TrainingCommand):
    """Meta-train a model, so that `adapt` can fit it to a few images of a new class.

    Example:
      motionvae zoo meta mnist -o meta
    """

    model: Literal["vae", "dcgan", "gan"] = "vae"
    """Without --from, such a model is first trained in the ordinary way."""
    start: Annotated[Path | None, tyro.conf.arg(name="from")] = None
    """An ordinarily trained model to start from."""
    recipe: zoo.MetaRecipe = field(default_factory=zoo.MetaRecipe)

    @staticmethod
    def get_defaults(arguments: list[str]) -> Meta:
        """Return the defaults of the other flags, which the kind of model determines."""
        flags = parse_known_flags(arguments, "model", "from")
        kind = read_model_kind(Path(flags["from"])) if flags["from"] else flags["model"]
        return Meta(output=tyro.MISSING, recipe=zoo.META_RECIPES.get(kind, zoo.META_RECIPES["vae"]))

    def execute(self) -> None:
        check_not_input(self.output, [self.start])
        start = self.start
        options = self.run_options
        if start is None:
            check_model_directory(self.output, options, first=PRETRAINED_DIRECTORY)
        images = zoo.load_images(self.source, self.data_options)
        if start is None:
            start = self.output / PRETRAINED_DIRECTORY
            options = self._pretrain(images, start)
        zoo.meta_train(_load_generative_model(start), images, self.output, self.recipe, options)

    def _pretrain(self, images: Images, directory: Path) -> RunOptions:
        """Train the starting model into `directory`, and return the options for meta-training."""
        was_done = get_model_run(directory).is_done(self.run_options)
        zoo.train(PRETRAINING_RECIPES[self.model], images, directory, self.run_options)
        return get_model_run(self.output).get_stage_options(self.run_options, was_done)


@dataclass(frozen=True, kw_only=True)
class Style:
    """Repaint a picture in the style of one or more others.

    Example:
      motionvae zoo style photo.jpg starry.jpg -o painted.jpg
    """

    content: Positional[Path]
    """The picture to repaint."""
    styles: Positional[list[Path]]
    """The paintings."""
    output: OutputPath
    """The picture to write."""
    recipe: zoo.StyleRecipe = field(default_factory=zoo.StyleRecipe)
    run_options: RunOptions = field(default_factory=RunOptions)

    def execute(self) -> None:
        zoo.transfer(self.content, self.styles, self.output, self.recipe, self.run_options)


@dataclass(frozen=True, kw_only=True)
class FastStyle:
    """Train a network that applies a style in one pass; `restyle` runs it.

    Example:
      motionvae zoo fast-style pictures starry.jpg -o stylist
    """

    source: ImageSource
    styles: Positional[list[Path]]
    """The paintings."""
    output: OutputPath
    """The model's directory."""
    recipe: zoo.FastStyleRecipe = field(default_factory=zoo.FastStyleRecipe)
    run_options: RunOptions = field(default_factory=RunOptions)

    def execute(self) -> None:
        data_options = zoo.DataOptions(size=2 * self.recipe.crop, colour=True)
        images = zoo.load_images(self.source, data_options)
        zoo.train_stylist(images, self.styles, self.output, self.recipe, self.run_options)


@dataclass(frozen=True, kw_only=True)
class ModelCommand:
    """The arguments of the commands that use a trained model."""

    model: Positional[Path]
    """A trained model's directory."""
    output: OutputPath
    """What to write."""
    overwrite: bool = False
    """Replace the output if it exists."""


@dataclass(frozen=True, kw_only=True)
class Restyle(ModelCommand):
    """Apply a fast-style network to a picture or a video.

    Example:
      motionvae zoo restyle stylist photo.jpg -o painted.jpg
    """

    source: Positional[Path]
    """A picture or a video."""

    def execute(self) -> None:
        model = zoo.load(self.model)
        require(
            model.kind == "fast-style", f"{self.model}: is a {model.kind}; `zoo sample` runs it"
        )
        model.restyle(self.source, self.output, overwrite=self.overwrite)


@dataclass(frozen=True, kw_only=True)
class Sample(ModelCommand):
    """Write a grid of a GAN's, DCGAN's or VAE's samples.

    Example:
      motionvae zoo sample vae -o grid.png
    """

    count: int = 100
    """Images in the grid."""
    label: str | None = None
    """The class to draw, for a VAE or a conditional GAN."""
    like: tuple[Path, ...] = ()
    """VAE: one picture to vary, or two to interpolate between."""
    invert: bool = False
    """Swap dark and light in the pictures of --like."""
    seed: int = 0
    """Seeds the noise."""

    def execute(self) -> None:
        from motionvae.draws import Draws

        check_output(self.output, self.overwrite, self.like)
        require(
            0 < self.count <= MAX_SAMPLE_COUNT,
            f"--count must be 1 to {MAX_SAMPLE_COUNT:,}, not {self.count}",
        )
        model = _load_generative_model(self.model).requires_grad_(False)
        draws = Draws(self.seed)
        require(
            not self.like or (model.kind == "vae" and len(self.like) <= 2),
            f"--like takes one or two pictures, for a VAE; got {len(self.like)} for a {model.kind}",
        )
        require(not (self.like and self.label), "give --like or --label, not both")
        examples = [
            _load_images_for_model(model, path, self.invert).values[0] for path in self.like
        ]
        if len(examples) == 2:
            images = model.interpolate(*examples, self.count)
        elif examples:
            images = model.sample_variations(*examples, self.count, draws)
        else:
            images = model.sample(self.count, draws, self.label)
        column_count = max(MIN_GRID_COLUMNS, round(self.count**0.5))
        zoo.write_grid(self.output, images, column_count, overwrite=self.overwrite)


@dataclass(frozen=True, kw_only=True)
class Adapt(ModelCommand):
    """Fit a GAN, DCGAN or VAE to a few images, and write it as a new model.

    Example:
      motionvae zoo adapt meta my_shots -o adapted
    """

    shots: Positional[list[Path]]
    """A few pictures, or a directory of them."""
    invert: bool = False
    """Swap dark and light."""
    steps: int | None = None
    """Gradient steps. Default: 3 for a VAE and 300 for a GAN, or as `meta` was told."""
    rate: float | None = None
    """Their learning rate. Default: as in meta-training."""

    def execute(self) -> None:
        from generative_zoo.training import save_with_samples

        output_run = get_model_run(self.output)
        check_not_input(self.output, [self.model])
        check_output(output_run.result_path, self.overwrite)
        check_model_directory(self.output, RunOptions(overwrite=self.overwrite))
        model = _load_generative_model(self.model)
        flags = {"adapt_steps": self.steps, "inner_rate": self.rate}
        overrides: dict[str, Any] = {
            name: value for name, value in flags.items() if value is not None
        }
        adapted = zoo.adapt(model, self._load_shots(model), **overrides)
        with lock_directory(self.output):
            check_output(output_run.result_path, self.overwrite)
            save_with_samples(adapted, None, self.output)
            output_run.remove(self.output)  # the training files belong to the replaced model

    def _load_shots(self, model: Any) -> Images:
        """Load the images of all the paths in `shots`, as one unnamed class."""
        import torch

        from generative_zoo.data.image_sets import Images

        require(self.shots, "name the pictures to adapt to, or their directory")
        image_sets = [_load_images_for_model(model, path, self.invert) for path in self.shots]
        pixels = torch.cat([images.pixels for images in image_sets])
        return Images(pixels, torch.zeros(len(pixels), dtype=torch.long), [""])


def _load_generative_model(directory: Path) -> Any:
    model = zoo.load(directory)
    require(model.kind != "fast-style", f"{directory}: is a style network; `zoo restyle` runs it")
    return model


def _load_images_for_model(model: Any, path: Path, invert: bool) -> Images:
    """Load images in the size and colour of `model`'s, and warn if they appear inverted."""
    from motionvae.draws import Draws

    channel_count, size = model.shape[:2]
    images = zoo.load_images(path, zoo.DataOptions(size, channel_count == 3, invert))
    model_background = model.sample(BACKGROUND_SAMPLE_COUNT, Draws(0)).median()
    if abs(images.values.median() - model_background) > MAX_BACKGROUND_DIFFERENCE:
        advice = "leave out --invert" if invert else "--invert swaps them"
        print_line(
            f"warning: {path} is dark where the model is light, or the reverse; {advice}",
            error=True,
        )
    return images


COMMANDS: dict[str, Any] = {
    "gan": Gan,
    "dcgan": Dcgan,
    "vae": Vae,
    "style": Style,
    "fast-style": FastStyle,
    "meta": Meta,
    "sample": Sample,
    "restyle": Restyle,
    "adapt": Adapt,
}


def main(arguments: list[str]) -> None:
    """Run `motionvae zoo`."""
    name, *command_arguments = arguments or ["--help"]
    if name in ("-h", "--help"):
        print(_format_usage())
        return
    require(name in COMMANDS, f"no zoo command {name!r}; there are {', '.join(COMMANDS)}")
    tyro_options = {"default": Meta.get_defaults(command_arguments)} if name == "meta" else {}
    command = parse_command(COMMANDS[name], f"zoo {name}", command_arguments, **tyro_options)
    was_done = _is_done(command)
    command.execute()
    print_line(f"{command.output} is already done" if was_done else f"Wrote {command.output}")


def _format_usage() -> str:
    lines = ["usage: motionvae zoo COMMAND ...\n"]
    for name, command_class in COMMANDS.items():
        lines.append(f"  {name:12}{command_class.__doc__.splitlines()[0]}")
    return "\n".join([*lines, "\nExample:\n  motionvae zoo vae mnist -o vae"])


def _is_done(command: Any) -> bool:
    """Return whether `command` resumes a training run whose every stage has finished."""
    if isinstance(command, ModelCommand):
        return False
    outputs = [command.output]
    if isinstance(command, Meta) and command.start is None:
        outputs.insert(0, command.output / PRETRAINED_DIRECTORY)
    get_run = get_image_run if isinstance(command, Style) else get_model_run
    return all(get_run(output).is_done(command.run_options) for output in outputs)
