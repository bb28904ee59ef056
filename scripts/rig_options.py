"""The options that name the user's avatar."""

from dataclasses import dataclass
from pathlib import Path

from mocap.errors import require
from mocap.rig_file import RigFile

from .common import print_line


@dataclass(frozen=True)
class RigOptions:
    """The body that shows the motion."""

    rig: Path | None = None
    """An avatar (GLB, glTF, VRM, FBX) or a motion file, to put the motion on its rig."""
    bone_map: Path | None = None
    """Which of its joints is which bone, from `inspect --write-bone-map`."""

    @property
    def input_files(self) -> list[Path | None]:
        """The input files, which no output may replace."""
        return [self.rig, self.bone_map]

    def validate(self) -> None:
        """Raise InputError if the flags do not go together."""
        require(self.rig or not self.bone_map, "--bone-map needs --rig")

    def read_rig_file(self) -> RigFile | None:
        """Read the file of --rig, if there is one, and print its warnings."""
        self.validate()
        if self.rig is None:
            return None
        rig_file = RigFile.read(self.rig, self.bone_map)
        for warning in rig_file.list_warnings():
            print_line(f"warning: {warning}", error=True)
        return rig_file
