"""The actor's movement while standing, as one pose offset for each channel of idle noise."""

import torch
from torch import Tensor

from mocap.analysis.gait import MIN_STANDING_FRAMES, compute_idle_movement
from mocap.analysis.runs import find_runs
from mocap.motion import FPS
from motionvae.character.character import Character
from motionvae.character.idle_noise import CLOCK_PERIOD, IDLE_NOISE_SIGNS, IdleNoise

from .motion_database import MotionDatabase

POSTURE_FEATURES = ("height", "toes", "bones")  # those that describe a pose and not its velocity
MIN_MOVEMENT_FRACTION = 0.6  # of the actor's idle movement, up to which the modes are amplified
MAX_GAIN = 3.0  # of that amplification
GAIN_SAMPLE_COUNT = 500  # poses over one period of the noise, on which movement is measured
EPSILON = 1e-6  # smallest divisor


def compute_idle_modes(database: MotionDatabase) -> Tensor:
    """Return the (channels, D) offsets of a normalised pose for an idle noise of 1.

    They are principal components of standing. Each is symmetric or antisymmetric under mirroring,
    as its channel's entry in IDLE_NOISE_SIGNS says.
    """
    layout = database.character.layout
    deviations = _collect_idle_deviations(database)
    posture_mask = torch.zeros_like(deviations[0])
    for name in POSTURE_FEATURES:
        posture_mask[layout.slices[name]] = 1
    modes = deviations.new_zeros(len(IDLE_NOISE_SIGNS), layout.size)
    for parity in (1, -1):
        projected = (deviations + parity * layout.mirror(deviations)) * posture_mask / 2
        covariance = projected.T @ projected / len(projected)
        variances, components = torch.linalg.eigh(covariance.cpu().double())  # in ascending order
        channels = [index for index, sign in enumerate(IDLE_NOISE_SIGNS) if sign == parity]
        modes[channels] = (components * variances.relu().sqrt()).T[-len(channels) :].to(modes)
    return modes * _compute_gain(database.character, modes)


def _compute_gain(character: Character, modes: Tensor) -> float:
    """Return the factor that brings the modes' movement up to MIN_MOVEMENT_FRACTION.

    A restless actor's standing splits into short segments, each with only part of the movement.
    """
    clock = torch.linspace(0, CLOCK_PERIOD, GAIN_SAMPLE_COUNT, device=modes.device)
    history = character.starts[:1].repeat(GAIN_SAMPLE_COUNT, 1)
    history[:, : modes.shape[1]] += IdleNoise().to(modes.device)(clock) @ modes
    state = character.create_state(history)
    centred_on_toes = state._replace(position=-state.toes.mean(1)[:, ::2])
    motion = character.to_motion(centred_on_toes, locked=False)
    movement = compute_idle_movement(character.rig, motion)
    actor_movement = character.metadata.get("gait", {}).get("idle") or 0
    return min(MAX_GAIN, max(1, MIN_MOVEMENT_FRACTION * actor_movement / max(movement, EPSILON)))


def _collect_idle_deviations(database: MotionDatabase) -> Tensor:
    """Return (N, D) deviations from each segment's mean, capped at the median segment's RMS."""
    deviations = [segment - segment.mean(0) for segment in _find_idle_segments(database)]
    frame_rms = torch.cat(
        [segment.square().sum(1).mean().sqrt().expand(len(segment)) for segment in deviations]
    )
    scales = (frame_rms.median() / frame_rms.clamp(min=EPSILON)).clamp(max=1)
    return torch.cat(deviations) * scales[:, None]


def _find_idle_segments(database: MotionDatabase) -> list[Tensor]:
    """Return the (T, D) poses of each standing segment.

    For data that never stands, return pairs of consecutive seconds' mean poses, which hold its slow
    changes of posture.
    """
    is_idle = (database.is_idle & (database.remaining_frames > 0)).numpy(force=True)
    segments = [
        database.poses[start:stop]
        for start, stop in find_runs(is_idle)
        if stop - start >= MIN_STANDING_FRAMES
    ]
    if segments:
        return segments
    starts = (database.remaining_frames >= 2 * FPS).nonzero()[::FPS]
    windows = database.poses[starts + torch.arange(2 * FPS, device=starts.device)]
    return list(windows.unflatten(1, (2, FPS)).mean(2)) or [database.poses[:1]]
