"""Measurements of motion from its forward kinematics: coverage, contacts, gait and quality."""
