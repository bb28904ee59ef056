"""The character as a static web page."""
