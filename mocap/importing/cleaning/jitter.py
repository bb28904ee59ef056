"""Detection and filtering of frame-to-frame noise, as in pose estimation from video."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.linalg import solveh_banded
from scipy.ndimage import gaussian_filter1d

from mocap.analysis.contacts import compute_velocities
from mocap.geometry.rotations import Array, from_axes
from mocap.importing.cleaning.lazy_motion import LazyMotion
from mocap.importing.cleaning.tracks import Tracks
from mocap.motion import FPS, Motion

# Lengths and speeds are for an adult, and scale with the rig's size.
NOISE_FREQUENCY = 0.36  # cycles per pose; near the Nyquist limit, but inside resampling's passband
NOISE_WINDOW_POSES = 9  # length of the band-pass kernel
MIN_SECONDS = 1.0  # in a shorter clip, one keyed accent is most of the frames
MAX_CLEAN_NOISE = 0.002  # m at the toes or the head of a clean take at rest
TOE_LEAKAGE = 0.003  # m more per m/s of the toes; impacts and linear keys reach the noise band
MIN_TOE_LEAKAGE = 0.001  # m per m/s; replaces TOE_LEAKAGE where the head is noisy too
HEAD_LEAKAGE = 0.0004  # m per m/s at the head, which the body isolates from impacts
SPEED_SIGMA_FRAMES = 2.0  # smoothing of the toes' velocity, so that noise does not count as speed
BAND_EDGES_HZ = (1.0, 1.7, 2.7, 4.0, 6.0, 9.0)  # about half an octave apart
MOTION_BAND_COUNT = 2  # in the lowest bands every joint moves, so their noise is extrapolated
MIN_JOINT_NOISE = np.radians(0.25)  # optical mocap has less in all but a few joints
MIN_NOISY_JOINT_COUNT = 10  # fewer may all be limbs, whose motion would pass for noise
QUIET_JOINT_PERCENTILE = 20  # of the joints, in which a band holds little but noise
POWER_SIGMA_CYCLES = 2.0  # width of the average of a band's power, in periods of its lower edge
MIN_POWER_SIGMA_FRAMES = 12  # a shorter average lets bursts of noise through
OVERSUBTRACTION = 1.5  # noise power multiplier, so that chance peaks of noise are still removed
SMOOTHER_ORDER = 3  # the penalised derivative; constant acceleration passes unchanged
MARGIN_FRAMES = 120  # after which the lowest band no longer depends on a chunk's edge


def measure_jitter(tracks: Tracks, pose_rate: float) -> float | None:
    """Return the deviation in metres of the noise at the toes, or None in a clean clip.

    `pose_rate` is the number of independent poses per second in the source, at most 30.
    """
    if len(tracks) < max(MIN_SECONDS, 2 * NOISE_WINDOW_POSES / pose_rate) * FPS:
        return None
    points = np.concatenate([tracks.toes, tracks.head[:, None]], axis=1)
    variances = np.median(_compute_noise_power(points, pose_rate), axis=0) / 3
    deviations = np.sqrt(variances * pose_rate / FPS)
    toe_noise = float(deviations[:-1].mean())
    head_noise = float(deviations[-1])
    # At a lower pose rate the noise band lies lower too, where more of the motion is.
    activity = _measure_toe_speed(tracks) * (FPS / pose_rate) ** 2
    noise_floor = MAX_CLEAN_NOISE * tracks.rig.size
    toes_are_noisy = toe_noise > noise_floor + TOE_LEAKAGE * activity
    head_is_noisy = head_noise > noise_floor + HEAD_LEAKAGE * activity
    toes_agree = toe_noise > noise_floor + MIN_TOE_LEAKAGE * activity
    is_noisy = toes_are_noisy or (head_is_noisy and toes_agree)
    return toe_noise if is_noisy else None


def _measure_toe_speed(tracks: Tracks) -> float:
    """Return the toes' mean speed in the world or relative to the hips, whichever is higher."""
    paths = np.stack([tracks.toes, tracks.toes - tracks.hips[:, None]], axis=1)
    velocities = gaussian_filter1d(compute_velocities(paths), SPEED_SIGMA_FRAMES, axis=0)
    return float(np.linalg.norm(velocities, axis=-1).mean((0, 2)).max())


def filter_jitter(clip: LazyMotion, pose_rate: float) -> LazyMotion:
    """Apply a Wiener filter to the root and to each joint's rotation of a clip at 30 Hz.

    The gains follow the signal's power over time, so standing is smoothed more than running.
    """
    noise_power = _estimate_band_noise(clip, pose_rate)

    def read_frames(start: int, stop: int) -> Motion:
        padded_start = max(0, start - MARGIN_FRAMES)
        chunk = clip.read_frames(padded_start, min(len(clip), stop + MARGIN_FRAMES))
        channels = _apply_wiener_filter(_stack_channels(chunk), noise_power)
        rotations = from_axes(channels[:, 1:, :3], channels[:, 1:, 3:])
        filtered = replace(chunk, rotations=rotations, root=channels[:, 0, :3])
        return filtered[start - padded_start : stop - padded_start]

    return replace(clip, read_frames=read_frames).cache_if_short()


def _stack_channels(motion: Motion) -> Array:
    """Return (T, 1 + J, 6): the zero-padded root position, then two axes of each rotation."""
    channels = np.zeros((len(motion), 1 + len(motion.skeleton), 6))
    channels[:, 0, :3] = motion.root
    channels[:, 1:, :3] = motion.rotations[..., 0]
    channels[:, 1:, 3:] = motion.rotations[..., 1]
    return channels


def _compute_noise_power(values: Array, pose_rate: float) -> Array:
    """Return the (T, N) power of (T, N, D) `values` in the noise band, summed over D.

    For white noise, its mean is the variance.
    """
    length = round(NOISE_WINDOW_POSES * FPS / pose_rate)
    phases = 2j * np.pi * NOISE_FREQUENCY * pose_rate / FPS * np.arange(length)
    # Three differences remove position, velocity and acceleration, which would leak into the band.
    kernel = np.convolve(np.hanning(length + 2)[1:-1] * np.exp(phases), [1, -3, 3, -1])
    windows = sliding_window_view(values, len(kernel), axis=0)
    kernel /= np.linalg.norm(kernel)
    power = ((windows @ kernel.real) ** 2 + (windows @ kernel.imag) ** 2).sum(-1)
    padding = len(values) - len(power)
    return np.pad(power, ((padding // 2, padding - padding // 2), (0, 0)), mode="reflect")


def _estimate_band_noise(clip: LazyMotion, pose_rate: float) -> Array:
    """Return the (bands, 1 + J) power of the noise in each band of each channel.

    Its level is measured per channel at a high frequency. Noise that an estimator has smoothed is
    stronger at lower ones; that ratio is taken from the joints that move least.
    """
    levels = []
    powers = []
    for chunk, _ in clip.iterate_chunks():
        channels = _stack_channels(chunk)
        levels.append(np.median(_compute_noise_power(channels, pose_rate), axis=0))
        powers.append([np.median((band**2).sum(-1), axis=0) for band in _split_bands(channels)])
    level = np.median(levels, axis=0)
    white_power = np.outer(_compute_white_noise_gains(), level)
    is_noisy = level > MIN_JOINT_NOISE**2
    is_noisy[0] = False
    if is_noisy.sum() < MIN_NOISY_JOINT_COUNT:
        return white_power
    ratios = np.median(powers, axis=0)[:, is_noisy] / white_power[:, is_noisy]
    spectral_gains = np.percentile(ratios, QUIET_JOINT_PERCENTILE, axis=1)
    spectral_gains[:MOTION_BAND_COUNT] = spectral_gains[MOTION_BAND_COUNT]
    # Channel 0 is the root, whose noise has another source.
    white_power[:, 1:] *= spectral_gains.clip(min=1)[:, None]
    return white_power


def _compute_white_noise_gains() -> Array:
    """Return the (bands,) power that white noise of unit variance has in each band."""
    impulse = np.zeros(2 * MARGIN_FRAMES)
    impulse[MARGIN_FRAMES] = 1
    return np.array([np.sum(band**2) for band in _split_bands(impulse)])


def _apply_wiener_filter(values: Array, noise_power: Array) -> Array:
    """Attenuate each band of (T, N, D) `values`, given the (bands, N) power of the noise."""
    filtered = values
    bands = zip(_split_bands(values), BAND_EDGES_HZ, noise_power, strict=True)
    for band, low_hz, band_noise in bands:
        sigma = max(MIN_POWER_SIGMA_FRAMES, POWER_SIGMA_CYCLES * FPS / low_hz)
        power = gaussian_filter1d((band**2).sum(-1), sigma, axis=0)
        noise_fraction = np.minimum(OVERSUBTRACTION * band_noise / (power + 1e-20), 1)
        filtered = filtered - noise_fraction[..., None] * band
    return filtered


def _split_bands(values: Array) -> Iterator[Array]:
    """Yield the part of `values` from each of `BAND_EDGES_HZ` up to the next, along axis 0."""
    lower_pass = _apply_low_pass(values, BAND_EDGES_HZ[0])
    for cutoff_hz in BAND_EDGES_HZ[1:]:
        upper_pass = _apply_low_pass(values, cutoff_hz)
        yield upper_pass - lower_pass
        lower_pass = upper_pass
    yield values - lower_pass


def _apply_low_pass(values: Array, cutoff_hz: float) -> Array:
    """Apply a Whittaker smoother along axis 0. It needs no padding, so the ends are smooth too."""
    stiffness = (2 * np.sin(np.pi * cutoff_hz / FPS)) ** (-2 * SMOOTHER_ORDER)
    stencil = np.diff(np.eye(SMOOTHER_ORDER + 1), SMOOTHER_ORDER)[:, 0]
    diagonals = np.zeros((SMOOTHER_ORDER + 1, len(values)))
    for offset in range(SMOOTHER_ORDER + 1):
        products = stencil[offset:] * stencil[: len(stencil) - offset]
        diagonal = np.convolve(np.ones(len(values) - SMOOTHER_ORDER), products)
        diagonals[offset, : len(diagonal)] = stiffness * diagonal
    diagonals[0] += 1
    smoothed = solveh_banded(diagonals, values.reshape(len(values), -1), lower=True)
    return smoothed.reshape(values.shape)
