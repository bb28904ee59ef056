"""Leg inverse kinematics. Only operators are used, so it runs on arrays and on tensors alike."""

from mocap.geometry.vectors import Batch, compute_length, dot, normalize

# Fraction of the leg's length. With this much extension remaining, the knee does half of a reach.
KNEE_SOFTNESS = 0.012


def solve_two_bone(target: Batch, first_length: Batch, second_length: Batch, pole: Batch) -> Batch:
    """Return the first bone's vector in a two-bone chain from the origin to `target`.

    The middle joint bends toward `pole`. Vectors are (..., 3) and lengths (..., 1).
    """
    distance = compute_length(target)
    axis = target / distance
    # The first bone's component along the axis, by the law of cosines.
    axial = (
        (first_length * first_length - second_length * second_length) / distance + distance
    ) / 2
    axial = axial.clip(min=-first_length, max=first_length)
    bend = pole - axis * dot(pole, axis)
    return axis * axial + bend * (
        (first_length * first_length - axial * axial + 1e-14) ** 0.5 / compute_length(bend)
    )


def solve_leg(
    thigh: Batch, shin: Batch, foot: Batch, displacement: Batch, level: bool = False
) -> tuple[Batch, ...]:
    """Return new thigh, shin and foot vectors that move the toe by `displacement` from a fixed hip.

    All are (..., 3). A nearly straight knee would snap through a wide angle for a small change of
    reach, so the knee's contribution fades as the leg straightens, and the foot pitches to cover
    the remainder. With `level`, a knee that the displacement bends well does all of the work, so
    that the heel does not drop.
    """
    thigh_length = compute_length(thigh)
    shin_length = compute_length(shin)
    hip_to_ankle = thigh + shin
    reach = compute_length(hip_to_ankle)
    reach_change = compute_length(hip_to_ankle + displacement) - reach
    softness = KNEE_SOFTNESS * (thigh_length + shin_length)
    shortening = -reach_change.clip(max=0)
    slack = (thigh_length + shin_length - reach).clip(min=0) + shortening
    if level:
        softness = softness * (1 - (shortening / (shortening + softness)) ** 2)
    new_reach = reach + reach_change * slack / (slack + reach_change.clip(min=0) + softness)

    hip_to_toe = hip_to_ankle + foot + displacement
    new_hip_to_ankle = solve_two_bone(
        hip_to_toe, new_reach, compute_length(foot), hip_to_ankle + displacement
    )
    knee_pole = rotate_by_swing(thigh, hip_to_ankle, new_hip_to_ankle)
    new_thigh = solve_two_bone(new_hip_to_ankle, thigh_length, shin_length, knee_pole)
    return new_thigh, new_hip_to_ankle - new_thigh, hip_to_toe - new_hip_to_ankle


def rotate_by_swing(vectors: Batch, old_direction: Batch, new_direction: Batch) -> Batch:
    """Apply the shortest rotation from `old_direction` to `new_direction`, as two reflections."""
    old_direction = normalize(old_direction)
    bisector = old_direction + normalize(new_direction)
    vectors = vectors - old_direction * (2 * dot(vectors, old_direction))
    return vectors - bisector * (2 * dot(vectors, bisector) / (dot(bisector, bisector) + 1e-12))
