"""Repetition of the clips that their file marks as looping."""

from dataclasses import replace

from mocap.motion import Motion

LOOP_SECONDS = 6.0  # a looping clip is often one stride, which is shorter than a training rollout


def repeat_loop(motion: Motion) -> Motion:
    """Repeat a looping, Y-up `motion` for about `LOOP_SECONDS`. Return any other unchanged."""
    if not motion.loops:
        return motion
    cycle = replace(motion[:-1], loops=False)
    displacement = (motion.root[-1] - motion.root[0]) * [1, 0, 1]
    cycle_count = max(1, round(LOOP_SECONDS * motion.fps / len(motion)))
    return Motion.join(
        [replace(cycle, root=cycle.root + index * displacement) for index in range(cycle_count)]
    )
