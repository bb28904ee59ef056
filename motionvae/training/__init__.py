"""From a data set to a character."""
