"""Detection of stance feet that still slide after all repairs."""

import numpy as np
from scipy.ndimage import uniform_filter1d

from mocap.importing.cleaning.changes import Change, ChangeKind
from mocap.importing.cleaning.in_place import compute_stance_weights
from mocap.importing.cleaning.tracks import Tracks
from mocap.motion import FPS

WINDOW_FRAMES = FPS  # always includes a stance phase
MIN_SLIDING_FRACTION = 0.75  # of a window's stance weight, in toes faster than the contact speed
MIN_STANCE_WEIGHT = 0.05  # mean over a window; with less, the body is not on its feet
MIN_SLIDING_SECONDS = 0.5  # in total; less is a skid or a pivot


def describe_foot_sliding(tracks: Tracks) -> Change | None:
    """Return a record of how long the stance toes of a repaired clip slide, if they do."""
    leg_count = len(tracks.rig.legs)
    weights = compute_stance_weights(tracks)[:, :leg_count]
    speeds = np.linalg.norm(np.diff(tracks.toes[..., ::2], axis=0), axis=-1) * FPS
    # One planted toe is enough, since the other may drag along the floor.
    is_unsupported = speeds.min(1) > tracks.contact_speed[1:, 0]
    stance = weights.max(1)
    window_stance = uniform_filter1d(stance, WINDOW_FRAMES)
    window_sliding = uniform_filter1d(stance * is_unsupported, WINDOW_FRAMES)
    is_sliding = window_sliding > MIN_SLIDING_FRACTION * window_stance
    is_sliding &= window_stance > MIN_STANCE_WEIGHT
    seconds = is_sliding.sum() / FPS
    if seconds < MIN_SLIDING_SECONDS:
        return None
    description = (
        f"planted feet still slide for {seconds:.1f} of {len(tracks) / FPS:.1f} s "
        "after all repairs; check the root translation"
    )
    return Change(ChangeKind.SLIDING, description)
