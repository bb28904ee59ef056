"""Motion VAEs and the characters made of them. Torch is imported when a name is first used."""

from typing import TYPE_CHECKING

from mocap import __version__
from mocap.io.source_snapshot import SourceSnapshot
from mocap.lazy_imports import create_lazy_getattr
from motionvae.options import PRESETS, Recipe, RunOptions

if TYPE_CHECKING:
    from motionvae.character.character import Character
    from motionvae.character.state import State
    from motionvae.runtime.driver import Driver
    from motionvae.training.pipeline import train

SOURCE_SNAPSHOT = SourceSnapshot(__file__)
__all__ = [
    "PRESETS",
    "Character",
    "Driver",
    "Recipe",
    "RunOptions",
    "State",
    "__version__",
    "train",
]
__getattr__ = create_lazy_getattr(
    __name__,
    {
        "character.character": "Character",
        "character.state": "State",
        "runtime.driver": "Driver",
        "training.pipeline": "train",
    },
)
