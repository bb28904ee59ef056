"""The settings of an import."""

from dataclasses import dataclass

from mocap.rigging.hints import RigHints


@dataclass(frozen=True)
class ImportOptions(RigHints):
    """Settings for reading motion files. Any that is unset is inferred from the motion."""

    fps: float | None = None
    """The true frame rate of the takes that state a wrong one or none (AMC: 120)."""
    fps_for: tuple[str, ...] = ()
    """The takes that --fps is for, by name or pattern. Default: those whose pace calls for it."""
    rig: str | None = None
    """A file whose skeleton the data set uses. Default: the commonest in the first source."""
    tags: str | None = None
    """A CSV of clip,start,end,tag that marks styles and actions. Default: a source's tags.csv."""
    credit: str = ""
    """Who recorded the motion, and its licence. Stored with it and with its characters."""
