"""Transferring motion to another rig, frame rate or ground."""
