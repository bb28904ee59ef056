"""Reading and writing files safely: text, tables, archives, downloads and video."""
