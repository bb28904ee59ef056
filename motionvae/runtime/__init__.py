"""Running a character as a traced graph: the step, its state, its cache and `Driver`."""
