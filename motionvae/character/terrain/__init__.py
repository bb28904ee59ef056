"""How a character walks on uneven ground and up to walls."""
