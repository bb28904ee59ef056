"""Rotations, vectors and inverse kinematics."""
