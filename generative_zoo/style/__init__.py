"""Style transfer on images."""
