"""Inferring a rig from a skeleton and its motion. Start at `inference`."""
