"""The types of the `metadata` of a character and its trained parts, stored under "about".

Every key is a stored name. None is required: an object has no metadata until it is trained, and
files of earlier releases lack some keys. This module does not import torch.
"""

from collections.abc import Sequence
from typing import Any, TypedDict

Fingerprint = dict[str, Any]  # the result of `Character.compute_fingerprint`
TrainingLog = list[dict[str, float]]  # one row of metrics for each epoch


class TrainingMetadata(TypedDict, total=False):
    """The keys of everything that is trained."""

    seed: int  # of the training run
    log: TrainingLog


class MocapMetadata(TrainingMetadata, total=False):
    """The keys of everything that is trained on a data set."""

    credit: str  # `credits` joined into one line
    credits: list[str]  # who recorded the mocap; earlier releases stored only `credit`
    data: str  # digest of the data set
    frames: int  # number of frames trained on


class CharacterMetadata(MocapMetadata, total=False):
    """A character's provenance, and the statistics that a report shows without the mocap."""

    data_file: str  # name of the data set's file
    clips: list[str]  # the selection of clips to train on; empty for all
    held_out: Sequence[Sequence[int]]  # start and stop frame of each validation span
    source: dict[str, Any]  # motion quality metrics of the mocap, such as "foot_skate"
    gait: dict[str, Any]  # the fields of the actor's `GaitStatistics`; since format version 3
    speeds: list[list[float]]  # histogram of the mocap's speeds: bin edges in m/s, then fractions
    build: dict[str, Any]  # the settings of the `build` that finished the character


class ControllerMetadata(TrainingMetadata, total=False):
    """A controller's dependencies, which decide whether it may run, and its training settings."""

    character: Fingerprint  # of the character that it was trained on
    task: dict[str, Any] | None  # the result of `describe_task`; None in format version 1
    steers: dict[str, str | None]  # weight hash of each controller that its task runs, if recorded
    probe: dict[str, Any] | None  # sample inputs and outputs of a user's `observe` and `motor`

    algorithm: str  # "gradient" or "ppo"
    steps: int  # number of training steps that were run
    epochs: int  # number of rows in `log`
    characters: int | None  # simulated in parallel; None for the algorithm's default
    horizon: int  # length of each training rollout
    hidden: int  # width of the hidden layers
    rate: float | None  # learning rate; None for the algorithm's default
    examples: str  # source of the motion that a gradient controller imitated, such as "mocap"


class SkillMetadata(MocapMetadata, total=False):
    """The keys that styles and actions share."""

    character: Fingerprint  # of the character that learnt it


class StyleMetadata(SkillMetadata, total=False):
    """The provenance of a style, or of the meta-trained weights that new styles start from."""

    gait: dict[str, Any]  # the fields of the actor's `GaitStatistics` in this style
    steps: int  # number of steps of behaviour cloning, and again of fine-tuning
    algorithm: str  # the meta-learning algorithm; only for meta-trained weights


class ActionMetadata(SkillMetadata, total=False):
    """The provenance of an action, and measurements of each of its recorded takes."""

    peaks: list[list[float]]  # m: rise of the hips, height of a toe, and reach of a hand
    gravity: list[float | None]  # m/s^2 fitted to the longest flight; None without a flight
