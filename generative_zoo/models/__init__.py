"""The image models, one to a file."""
