"""Motion matching as in Daniel Holden's demo: the peer that a character is compared with."""

from .database import Database
from .player import FrameCost, Player, generate_motion, measure_frame_cost

__all__ = ["Database", "FrameCost", "Player", "generate_motion", "measure_frame_cost"]
