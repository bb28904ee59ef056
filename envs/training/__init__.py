"""Training controllers, styles and actions."""
