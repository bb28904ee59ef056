"""Evaluation of a character in its tasks, and the HTML report."""
