from dataclasses import replace

import numpy as np
import pytest

from mocap.analysis.contacts import label_contacts
from mocap.errors import InputError
from mocap.geometry.rotations import UP
from mocap.importing import import_motion
from mocap.importing.cleaning.foot_planting import move_toes


def raise_root(motion, heights):
    return replace(motion, root=motion.root + heights[:, None] * UP)


def create_ramp_walk(rig, motion, degrees):
    """Plant the feet on a slope under an upright body. A walk rotated whole is a tilted world."""
    slope = np.tan(np.radians(degrees))
    toe_offsets = rig.get_toe_positions(motion)[..., 2] - motion.root[:, 2, None]
    crouch = (
        abs(slope) * np.abs(toe_offsets).max()
    )  # so that the downhill foot can reach the ground
    stepping = move_toes(rig, motion, (slope * toe_offsets + crouch)[..., None] * UP)
    return raise_root(stepping, slope * motion.root[:, 2] - crouch)


@pytest.mark.parametrize("degrees", [-5, 4, 5, 15])
def test_ramp_is_rejected_with_its_slope(rig, clean_motion, straight_walk, degrees):
    ramp = create_ramp_walk(rig, straight_walk, degrees)
    with pytest.raises(InputError, match=f"slopes by {abs(degrees)} degrees, as on a ramp"):
        clean_motion(ramp)


def test_undulating_ground_is_rejected(clean_motion, straight_walk):
    with pytest.raises(InputError, match="ramp"):
        clean_motion(raise_root(straight_walk, 0.12 * np.sin(1.5 * straight_walk.root[:, 2])))


@pytest.mark.parametrize("slope", [0.09, -0.09, 0.3])
def test_level_walk_before_ramp_is_kept(rig, clean_motion, straight_walk, slope):
    distances = straight_walk.root[:, 2] - straight_walk.root[150, 2]
    (clip,), changes = clean_motion(raise_root(straight_walk, slope * distances.clip(min=0)))
    assert 110 < len(clip) < 165
    assert changes[0].startswith("left out 0.0 to 8.0 s, but for 0.0 to")
    agreement = label_contacts(rig, clip) == label_contacts(rig, straight_walk[: len(clip)])
    assert agreement.mean() > 0.97


@pytest.mark.parametrize("degrees", [-15, 10])
def test_in_place_ramp_is_rejected(rig, clean_motion, straight_walk, degrees):
    ramp = create_ramp_walk(rig, straight_walk, degrees)
    path = np.linspace(ramp.root[0], ramp.root[-1], len(ramp)) - ramp.root[0]
    with pytest.raises(InputError, match="ramp taken in place"):
        clean_motion(replace(ramp, root=ramp.root - path))


def test_jump_is_kept(rig, clean_motion, idle):
    times = (np.arange(len(idle)) - 30) / 30
    (clip,), _ = clean_motion(raise_root(idle, (0.4 - 4.9 * times**2).clip(min=0)))
    assert rig.get_toe_positions(clip)[..., 1].max() == pytest.approx(0.4, abs=0.02)


def test_real_stairs_and_rough_ground_are_skipped_and_real_jumps_kept(
    external_data_directory, tmp_path
):
    directory = external_data_directory / "mocap" / "cmu_more"
    sources = [
        directory / "running_jump",
        directory / "stairs/14_21.amc",
        directory / "uneven/03_01.amc",
    ]
    dataset = import_motion(sources, tmp_path / "a.h5")
    assert dataset.names == ["127_25", "127_26", "127_27", "127_28"]
    stairs_message, rough_message = dataset.provenance["skipped"]
    assert "stairs" in stairs_message.partition(".amc")[2]
    assert "rough ground" in rough_message
