"""Every training setting, defined once. This imports no torch.

The command line is derived from these dataclasses: a field is a flag and a stored key, and its
docstring is the flag's help.
"""

import math
from dataclasses import dataclass, fields, replace
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Literal

from mocap.errors import format_parameter, format_run_option, require

# Upper limits by field name. They are far beyond any use, and near where memory runs out.
MAX_VALUES = {
    **dict.fromkeys(("hidden", "encoder_hidden", "latent", "noise", "horizon", "rollout"), 8192),
    **dict.fromkeys(("batch", "characters", "codes", "support", "query"), 65_536),
    **dict.fromkeys(("experts", "condition_frames"), 256),
    **dict.fromkeys(("width", "tasks", "inner_steps"), 1024),
    "epochs": 100_000,
}
WIDTH_FIELDS = ("hidden", "encoder_hidden")  # of `Recipe`; their default depends on the data
MIN_DEFAULT_WIDTH = 128  # units
MAX_DEFAULT_WIDTH = 256  # units; a wider decoder costs a game too much time per frame


@dataclass(frozen=True)
class RunOptions:
    """How the run is carried out."""

    seed: int = 0
    """The same seed, settings and machine give the same weights."""
    device: str = "auto"
    """cpu, cuda, cuda:1, mps... `auto` takes a CUDA GPU where there is one."""
    resume: bool = False
    """Continue from the last checkpoint in the output folder."""
    overwrite: bool = False
    """Replace what is in the output folder."""
    quiet: bool = False
    """Show no progress."""
    tensorboard: str | None = None
    """Also log to this folder for TensorBoard. It needs motionvae's `tensorboard` extra."""

    def __post_init__(self) -> None:
        require(
            not (self.resume and self.overwrite),
            f"give {format_run_option('resume')} or {format_run_option('overwrite')}, not both",
        )
        require(
            not (self.tensorboard and Path(self.tensorboard).is_file()),
            f"{format_parameter('tensorboard')} needs a folder, and {self.tensorboard} is a file",
        )
        require(
            not self.tensorboard or find_spec("tensorboard"),
            f"{format_parameter('tensorboard')} needs motionvae's tensorboard extra: pip install "
            "'.[tensorboard]'",
        )


def check_ranges(settings: object, *may_be_zero: str) -> None:
    """Raise InputError unless each number in the dataclass `settings` is finite and positive.

    The fields named in `may_be_zero` may also be 0. MAX_VALUES gives the upper limits.
    """
    for field in fields(settings):  # type: ignore[arg-type]
        _check_range(field.name, getattr(settings, field.name), field.name in may_be_zero)


def _check_range(name: str, value: object, may_be_zero: bool) -> None:
    parameter = format_parameter(name)
    requirement = "0 or more" if may_be_zero else "positive"
    for number in value if isinstance(value, tuple) else [value]:
        if isinstance(number, bool) or not isinstance(number, int | float):
            continue
        is_valid = 0 < number < math.inf or (may_be_zero and number == 0)
        require(is_valid, f"{parameter} must be {requirement}, not {value}")
        limit = MAX_VALUES.get(name, math.inf)
        require(number <= limit, f"{parameter} must be at most {limit:,}, not {number:,}")


def restore_tuples(stored: dict[str, Any]) -> dict[str, Any]:
    """Convert the lists in settings that were read from JSON back to tuples."""
    return {
        name: tuple(value) if isinstance(value, list) else value for name, value in stored.items()
    }


@dataclass(frozen=True)
class Recipe:
    """The Motion VAE and how it is trained."""

    model: Literal["experts", "plain", "specialists", "vq"] = "experts"
    """Blended experts, one plain decoder, separate decoders of which a gate picks one, or VQ."""
    latent: int = 16
    """Size of the latent, and so of an action."""
    hidden: int | None = None
    """Width of the decoder's layers. The default grows with the data, from 128 up to 256."""
    encoder_hidden: int | None = None
    """Width of the encoder's layers, with the same default."""
    experts: int = 4
    """Number of experts or specialists."""
    codes: int = 256
    """Size of the VQ codebook."""
    residual: bool = True
    """Mix the latent itself into a trained VQ model's codes."""
    condition_frames: int = 1
    """Past frames that the model sees, newest first."""
    future_weights: tuple[float, ...] = (1.0,)
    """One loss weight for each future frame that it predicts."""
    channels: Literal["limbs", "all"] = "limbs"
    """Velocities of the limbs only, or positions and velocities of every joint."""
    scaling: Literal["group", "z-score", "min-max"] = "group"
    """One scale for each kind of feature, or one for each feature."""
    emphasis: float = 4.0
    """Loss weight of the root and the feet, relative to other features."""
    symmetric: bool = True
    """Make left and right behave exactly alike."""
    fill_gaps: bool = True
    """Also train on copies of the clips, warped to the speeds and directions that they lack."""
    small_start: bool = False
    """Start the experts' weights as small as the paper's code does."""
    steps: int | None = None
    """Rollouts to train on. The default grows with the data, from 700 up to 12,000."""
    epochs: int = 40
    """How often to validate, log and write a checkpoint."""
    batch: int = 256
    """Windows in each rollout."""
    rollout: int = 8
    """L: frames in each rollout, with one optimiser update for each."""
    phases: tuple[float, float, float] = (10, 15, 75)
    """Relative lengths of the teacher, ramp and student phases."""
    coin: Literal["sample", "batch"] = "sample"
    """Choose between teacher and student for each sample, or once for the whole batch."""
    noise: float = 0.1
    """Most noise added to a rollout's first pose, in feature scales."""
    kl_rate: float = 7.0
    """Nats a frame that the latent should carry. The KL weight adapts to hold it."""
    kl_weight: float | None = None
    """A fixed weight on the mean KL, in place of a rate."""
    first_rate: float = 2e-3
    """Learning rate at the start."""
    last_rate: float = 1e-5
    """Learning rate at the end, reached linearly."""
    clip_norm: float = 1.0
    """Longest gradient allowed; 0 for no limit."""
    weight_decay: float = 0.01
    """AdamW's weight decay."""
    passes: int | None = None
    """Passes over the data, in place of `steps`."""

    def __post_init__(self) -> None:
        check_ranges(
            self,
            "phases",
            "noise",
            "kl_weight",
            "last_rate",
            "clip_norm",
            "weight_decay",
            "future_weights",
        )
        require(sum(self.phases) > 0, f"{format_parameter('phases')} must not all be 0")
        require(
            sum(self.future_weights) > 0,
            f"{format_parameter('future_weights')} needs a positive weight, not "
            f"{self.future_weights}",
        )

    def with_default_widths(self, defaults: dict[str, Any]) -> Recipe:
        """Return a copy in which each width that is None is taken from `defaults`."""
        widths = {name: getattr(self, name) or defaults[name] for name in WIDTH_FIELDS}
        return replace(self, **widths)

    @staticmethod
    def from_json(stored: dict[str, Any]) -> Recipe:
        """Create a recipe from its `asdict` form, as read from JSON."""
        return Recipe(**restore_tuples(stored))


PRESETS = {
    "default": Recipe(),
    "paper": Recipe(
        latent=32,
        hidden=256,
        encoder_hidden=256,
        experts=6,
        channels="all",
        scaling="z-score",
        emphasis=1.0,
        symmetric=False,
        fill_gaps=False,
        small_start=True,
        passes=140,
        epochs=140,
        batch=64,
        phases=(20, 20, 100),
        coin="batch",
        noise=0.0,
        kl_weight=1.0,
        first_rate=1e-4,
        last_rate=1e-7,
        clip_norm=0.0,
        weight_decay=0.0,
    ),
}
# The fields that determine the weights' shapes and meaning, which fine-tuning cannot change.
ARCHITECTURE_FIELDS = (
    "model",
    "latent",
    "hidden",
    "encoder_hidden",
    "experts",
    "codes",
    "condition_frames",
    "channels",
    "scaling",
    "symmetric",
)


@dataclass(frozen=True)
class FootOptions:
    """Foot locking. Distances and speeds are for an adult, and scale with the legs."""

    anchoring: float = 0.25
    """Share of the locks that moves the root each frame; 0 lets it glide."""
    locking: bool = True
    """Bend the legs so that the toes are where they are held."""
    release: float = 0.7
    """Share of its lock that a free foot keeps each frame."""
    settling: float = 0.6
    """Share of its height that a planted toe keeps each frame."""
    smoothing: float = 0.3
    """Share of its last velocity that the root keeps."""
    clearance: float | None = None
    """Metres by which a swinging toe clears the floor. Default: as the data's lower swings do."""
    lift: float = 0.7
    """How steeply a toe rises to that clearance as it gathers speed."""
    longest_lock: float = 0.12
    """Metres beyond which a planted toe is dragged."""
    flight_speed: float = 2.2
    """Below so many m/s some foot always bears the weight, and motion is judged as a walk."""

    def __post_init__(self) -> None:
        fraction_fields = ("anchoring", "release", "settling", "smoothing")
        check_ranges(self, *fraction_fields, "clearance", "lift", "flight_speed")
        for name in fraction_fields:
            value = getattr(self, name)
            require(value < 1, f"{format_parameter(name)} must be below 1, not {value}")


@dataclass(frozen=True)
class ControllerRecipe:
    """How a controller is trained. What is left unset depends on the task."""

    algorithm: Literal["gradient", "ppo"] | None = None
    """Backpropagation through the decoder, or PPO. Default: gradient wherever the task allows."""
    steps: int | None = None
    """Rollouts to train on. Default: 600 for the joystick, and 550 or fewer for other tasks."""
    epochs: int = 20
    """How often to log and write a checkpoint."""
    characters: int | None = None
    """Characters simulated together. Default: 64 to 96, or for PPO 128 to 256."""
    horizon: int = 32
    """Steps in each rollout."""
    hidden: int = 128
    """Width of the policy's layers."""
    rate: float | None = None
    """Learning rate at the start; it falls linearly. Default: 0.05, or for PPO 0.0003 to 0.001."""

    def __post_init__(self) -> None:
        check_ranges(self)


MetaAlgorithm = Literal["maml", "first-order", "reptile"]


@dataclass(frozen=True)
class MetaSettings:
    """Meta-learning: weights from which a few steps learn a new task."""

    algorithm: MetaAlgorithm = "maml"
    """Second-order MAML, first-order MAML or Reptile."""
    steps: int = 300
    """Meta-updates."""
    epochs: int = 10
    """How often to log and write a checkpoint."""
    tasks: int = 7
    """Tasks drawn for each meta-update."""
    inner: Literal["sgd", "rms"] = "sgd"
    """Plain gradient steps, or steps divided by each weight's running gradient size."""
    inner_steps: int = 3
    """Gradient steps that each task takes in meta-training."""
    inner_rate: float = 1e-3
    """Their learning rate."""
    falling: bool = False
    """Let that rate fall linearly through an adaptation, so that a GAN settles."""
    outer_rate: float = 1e-4
    """Adam's learning rate for the meta-updates; it falls linearly."""
    boost_rate: float = 0.2
    """The same for each tensor's log inner rate, which MAML learns too; 0 keeps them equal."""

    def __post_init__(self) -> None:
        check_ranges(self, "boost_rate")


@dataclass(frozen=True)
class StyleRecipe:
    """How styles are learnt."""

    style_steps: int | None = None
    """Rollouts to practise each style on. Default: 90 to learn one, and 300 in a build."""
    meta: MetaAlgorithm | None = None
    """Also meta-train a starting point across the styles, from which `learn` then begins."""

    def __post_init__(self) -> None:
        check_ranges(self)
