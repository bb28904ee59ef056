"""Correction of a root translation that is not in the skeleton's unit of length.

A planted toe moves backward relative to the hips exactly as fast as the hips move forward. The
ratio of those two velocities is the factor by which the root translation must be multiplied.
A depth error in pose estimation from video needs a separate factor for each horizontal axis.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.ndimage import gaussian_filter1d

from mocap.analysis.contacts import compute_velocities
from mocap.geometry.rotations import Array
from mocap.importing.cleaning.changes import Change, ChangeKind
from mocap.importing.cleaning.root_transform import RootTransform
from mocap.importing.cleaning.tracks import Tracks, compute_horizontal_extent
from mocap.motion import FPS

# Lengths are for an adult, and scale with the rig's size.
VELOCITY_SIGMA_FRAMES = 0.8  # suppresses noise, and is short against a runner's stance
CANDIDATE_QUANTILES = np.linspace(0.1, 0.9, 17)  # of the frames' own ratios
SLIDE_TOLERANCE = 0.2  # of the hips' speed; a toe that slides this fast counts as half planted
REFINEMENT_COUNT = 4  # reweighted least-squares iterations from the best candidate
TYPICAL_RATIO = 0.98  # median in correctly scaled takes, whose planted toes slide slightly forward
MIN_SCALE_ERROR = 1.12  # correctly scaled takes lie between 0.94 and 1.05
MIN_TRAVEL = 1.0  # leg lengths after correction; lunges and pivots give ratios by chance
MIN_PLANTED_FRACTION = 0.3  # of the travel after correction; a fast run reaches 0.4
MIN_FILTERED_FRACTION = 0.18  # replaces it after filtering; heavy jitter leaves 0.2 to 0.4
MIN_STANDING_FRACTION = 0.7  # replaces both in a take with less than MIN_TRAVEL
MIN_STANDING_SECONDS = 2.0  # a shorter keyed gesture may slide its feet in step with its hips
MIN_SWAY = 0.03  # leg lengths; less movement of the hips is noise
MIN_PLANTED_GAIN = 1.2  # the planted fraction after correction, over that before
GLIDING_RATIO = 0.2  # of the factor; where no toe moves back this fast, the whole figure glides
MAX_GLIDING_FRACTION = 0.3  # of the travel; more is a drift that was added to the root, not a scale
MIN_AXIS_TRAVEL = 0.5  # leg lengths along each axis, for a separate factor; less may be sway
MAX_AXIS_RATIO = 4.0  # between the two factors; more is a drift that was added along one axis
MAX_FLOOR_OFFSET = 0.08  # m from height 0 within which the file's floor is taken to be at 0


@dataclass(frozen=True)
class RootScale:
    """A correction of the scale of the root translation."""

    factors: tuple[float, float, float]  # multiply its x, y and z

    def compute_transform(self, tracks: Tracks) -> RootTransform:
        """Return the translations that apply the correction to `tracks`."""
        return RootTransform.from_translations(tracks.hips * np.subtract(self.factors, 1))

    def describe_change(self) -> Change:
        """Return the record of the correction."""
        x_scale, y_scale, z_scale = (1 / factor for factor in self.factors)
        subject = "root translation" if y_scale != 1 else "horizontal root translation"
        description = f"rescaled a {subject} that was {x_scale:.3g} times the skeleton's scale"
        if x_scale != z_scale:
            description += f" along x and {z_scale:.3g} along z"
        return Change(ChangeKind.RESCALED, description)


@dataclass(frozen=True, eq=False)
class _Velocities:
    """The smoothed velocities of a take's hips and toes, in m/s."""

    hips: Array  # (T, axes)
    relative_toes: Array  # (T, legs, axes), relative to the hips

    @staticmethod
    def from_tracks(clips: Sequence[Tracks]) -> _Velocities:
        hips = np.concatenate([_compute_smooth_velocities(clip.hips) for clip in clips])
        toes = np.concatenate([_compute_smooth_velocities(clip.toes) for clip in clips])
        return _Velocities(hips, toes - hips[:, None])

    @cached_property
    def hip_speeds(self) -> Array:
        """Return the (T,) speeds of the hips, which are never 0."""
        return np.linalg.norm(self.hips, axis=1) + 1e-12

    @cached_property
    def ratios(self) -> Array:
        """Return the (T, legs) factors that would plant each toe along the hips' direction."""
        projections = np.einsum("tld,td->tl", self.relative_toes, self.hips)
        return -projections / self.hip_speeds[:, None] ** 2

    def select_axis(self, axis: int) -> _Velocities:
        return _Velocities(self.hips[:, [axis]], self.relative_toes[..., [axis]])

    def compute_planted_weights(self, factor: float) -> Array:
        """Return (T, legs) weights: the hips' speed where `factor` plants a toe, and else less."""
        speeds = self.hip_speeds[:, None]
        slides = np.linalg.norm(self.relative_toes / factor + self.hips[:, None], axis=-1) / speeds
        return speeds / (1 + (slides / SLIDE_TOLERANCE) ** 2)

    def compute_planted_fraction(self, factor: float) -> float:
        """Return the fraction of the hips' path during which `factor` plants a toe."""
        return float(self.compute_planted_weights(factor).max(1).sum() / self.hip_speeds.sum())


def find_root_scale(clips: Sequence[Tracks], *, is_filtered: bool = False) -> RootScale | None:
    """Find the correction that plants the toes in the clips of one take, if they need one.

    `is_filtered` says that the clips had jitter, so that no factor can plant their toes as well.
    """
    velocities = _Velocities.from_tracks(clips)
    min_fraction = MIN_PLANTED_GAIN * velocities.compute_planted_fraction(1)
    if min_fraction > 1:
        return None
    min_fraction = max(min_fraction, MIN_FILTERED_FRACTION if is_filtered else MIN_PLANTED_FRACTION)
    factor = _estimate_factor(velocities)
    # Two factors always fit at least as well as one, so they must be clearly better.
    uniform_fraction = velocities.compute_planted_fraction(factor)
    min_axis_fraction = max(min_fraction, MIN_PLANTED_GAIN * uniform_fraction)
    if scale := _find_per_axis_scale(clips, velocities, min_axis_fraction):
        return scale
    if not _plants_toes(clips, velocities, factor, min_fraction) or _is_gliding(velocities, factor):
        return None
    factor = _calibrate_factor(factor)
    if factor == 1:
        return None
    return RootScale((factor, 1 if _is_floor_at_zero(clips) else factor, factor))


def _find_per_axis_scale(
    clips: Sequence[Tracks], velocities: _Velocities, min_fraction: float
) -> RootScale | None:
    """Find different factors for x and z that plant the toes for `min_fraction` of the path.

    Returns None unless the take travels along both axes.
    """
    x_factor = _estimate_factor(velocities.select_axis(0))
    z_factor = _estimate_factor(velocities.select_axis(2))
    x_travel = x_factor * max(float(np.ptp(clip.hips[:, 0])) for clip in clips)
    z_travel = z_factor * max(float(np.ptp(clip.hips[:, 2])) for clip in clips)
    if min(x_travel, z_travel) < MIN_AXIS_TRAVEL * clips[0].rig.leg_length:
        return None
    if not MIN_SCALE_ERROR < max(x_factor / z_factor, z_factor / x_factor) < MAX_AXIS_RATIO:
        return None

    def compute_planted_fraction(y_factor: float) -> float:
        corrected = replace(velocities, hips=velocities.hips * [x_factor, y_factor, z_factor])
        return corrected.compute_planted_fraction(1)

    # The height varies too little for its own estimate, but shares the factor of one other axis.
    y_factor = max(x_factor, z_factor, key=compute_planted_fraction)
    if _is_floor_at_zero(clips):
        y_factor = 1
    if compute_planted_fraction(y_factor) < min_fraction:
        return None
    factors = (
        _calibrate_factor(x_factor),
        _calibrate_factor(y_factor),
        _calibrate_factor(z_factor),
    )
    return RootScale(factors) if factors[0] != factors[2] else None


def _calibrate_factor(factor: float) -> float:
    """Remove the bias of an estimated `factor`, and return 1 if it is within `MIN_SCALE_ERROR`."""
    factor /= TYPICAL_RATIO
    return factor if max(factor, 1 / factor) >= MIN_SCALE_ERROR else 1


def _estimate_factor(velocities: _Velocities) -> float:
    """Return the factor that plants the toes for the largest fraction of the hips' path."""
    speeds = velocities.hip_speeds
    candidates = np.quantile(
        velocities.ratios.max(1), CANDIDATE_QUANTILES, weights=speeds, method="inverted_cdf"
    )
    factor = max(candidates[candidates > 0], key=velocities.compute_planted_fraction, default=1)
    for _ in range(REFINEMENT_COUNT):
        weights = velocities.compute_planted_weights(factor) ** 3 / speeds[:, None] ** 2
        factor = float(np.average(velocities.ratios, weights=weights)) or factor
    return float(factor)


def _plants_toes(
    clips: Sequence[Tracks], velocities: _Velocities, factor: float, min_fraction: float
) -> bool:
    """Return whether `factor` plants the toes for `min_fraction` of the path, and not by chance."""
    extent = max(compute_horizontal_extent(clip.hips) for clip in clips)
    travel = factor * extent / clips[0].rig.leg_length
    is_brief = travel < MIN_TRAVEL and len(velocities.hips) < MIN_STANDING_SECONDS * FPS
    if is_brief or travel < MIN_SWAY:
        return False
    if travel <= MIN_TRAVEL:
        min_fraction = max(min_fraction, MIN_STANDING_FRACTION)
    return velocities.compute_planted_fraction(factor) >= min_fraction


def _is_gliding(velocities: _Velocities, factor: float) -> bool:
    """Return whether the toes move with the hips for too much of the path to be a scale error."""
    is_gliding = velocities.ratios.max(1) < GLIDING_RATIO * factor
    return bool(np.average(is_gliding, weights=velocities.hip_speeds) > MAX_GLIDING_FRACTION)


def _compute_smooth_velocities(points: Array) -> Array:
    return gaussian_filter1d(compute_velocities(points), VELOCITY_SIGMA_FRAMES, axis=0)


def _is_floor_at_zero(clips: Sequence[Tracks]) -> bool:
    """Return whether the feet stay at height 0, which shows that the root's height is right."""
    heights = np.concatenate([clip.lowest_point[:, 1] for clip in clips])
    return bool(np.median(np.abs(heights)) < MAX_FLOOR_OFFSET * clips[0].rig.size)
