"""Generation of motion by running a task."""
