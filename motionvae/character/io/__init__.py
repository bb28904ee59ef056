"""Reading and writing a character's directory."""
