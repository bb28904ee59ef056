"""Motion imitation: a database of reference frames, and losses that compare a rollout with it."""
