"""Skeletons, clips, file formats, clean-up and the HDF5 store. No torch."""

from mocap.io.source_snapshot import SourceSnapshot

__version__ = "0.1.0"
SOURCE_SNAPSHOT = SourceSnapshot(__file__)
