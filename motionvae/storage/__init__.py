"""Stored formats, their migrations, and recognising the files that this product wrote."""
