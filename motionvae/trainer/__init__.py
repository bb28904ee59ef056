"""The training loop, with its logs and checkpoints. It is independent of motion and images."""
