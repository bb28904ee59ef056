"""The policies that choose the actions of a task: controllers, planners and scripted rules."""
