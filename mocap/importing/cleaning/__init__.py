"""Detection and repair of the defects of one take. `pipeline.clean_take` is the entry point."""
