"""The character as animation clips, for games that want no runtime."""
