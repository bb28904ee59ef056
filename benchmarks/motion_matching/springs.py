"""Critically damped springs, solved exactly, so that any time step gives the same curve."""

import math

import numpy as np

from mocap.geometry.rotations import Array


def _half_life_to_decay_rate(half_life: float) -> float:
    """Return the rate per second at which a spring released from rest keeps 60% at `half_life`."""
    return 2 * math.log(2) / half_life


def decay_spring(
    offset: Array, velocity: Array, half_life: float, seconds: float | Array
) -> tuple[Array, Array]:
    """Return the offset and velocity, `seconds` later, of a spring that comes to rest at zero."""
    rate = _half_life_to_decay_rate(half_life)
    linear_term = (velocity + rate * offset) * seconds
    decay = np.exp(-rate * seconds)
    return (offset + linear_term) * decay, (velocity - rate * linear_term) * decay


def integrate_velocity_spring(
    velocity: Array,
    acceleration: Array,
    target_velocity: Array,
    half_life: float,
    seconds: float | Array,
) -> tuple[Array, Array, Array]:
    """Return the displacement, velocity and acceleration of a body, `seconds` later.

    Its velocity is a spring that comes to rest at `target_velocity`.
    """
    rate = _half_life_to_decay_rate(half_life)
    error = velocity - target_velocity
    new_error, new_acceleration = decay_spring(error, acceleration, half_life, seconds)
    # This follows from the spring's equation, error'' + 2 rate error' + rate^2 error = 0.
    error_integral = (acceleration - new_acceleration + 2 * rate * (error - new_error)) / rate**2
    displacement = target_velocity * seconds + error_integral
    return displacement, target_velocity + new_error, new_acceleration


def compute_damping_fraction(half_life: float, seconds: float) -> float:
    """Return the fraction of an error that exponential damping removes in `seconds`."""
    return 1 - 0.5 ** (seconds / half_life)
