import numpy as np
import pytest

from mocap.analysis.contacts import label_contacts
from mocap.importing.cleaning import lazy_motion


@pytest.mark.parametrize(("degrees", "metres"), [(0.4, 0.002), (1, 0.007), (2, 0.015), (0, 0.01)])
def test_noisy_take_recovers_its_contacts(
    rig, clean_motion, locomotion, cleaned_locomotion, add_noise, degrees, metres
):
    (clip,), _ = clean_motion(add_noise(locomotion, degrees, metres))
    agreement = label_contacts(rig, clip) == label_contacts(rig, cleaned_locomotion)
    assert agreement.mean() > 0.9


@pytest.mark.parametrize("fps", [24, 30, 60])
def test_filter_removes_most_of_the_pose_error(
    clean_motion, locomotion, cleaned_locomotion, add_noise, measure_pose_error, fps
):
    (clip,), _ = clean_motion(add_noise(locomotion.resample(fps), 1.5, 0.01))
    unfiltered_error = measure_pose_error(add_noise(locomotion, 1.5, 0.01), locomotion)
    assert measure_pose_error(clip, cleaned_locomotion) < 0.5 * unfiltered_error


def test_filter_keeps_the_bounce_of_a_run(clean_motion, locomotion, add_noise):
    (clip,), _ = clean_motion(add_noise(locomotion, 1, 0.007))
    running = slice(205, 240)
    assert clip.root[running, 1].std() == pytest.approx(locomotion.root[running, 1].std(), rel=0.25)


def test_planted_toes_do_not_slide(rig, clean_motion, locomotion, cleaned_locomotion, add_noise):
    (clip,), _ = clean_motion(add_noise(locomotion, 1, 0.007))
    steps = np.diff(rig.get_toe_positions(clip)[..., ::2], axis=0)
    speeds = np.linalg.norm(steps, axis=-1) * 30
    assert speeds[label_contacts(rig, cleaned_locomotion)[1:]].mean() < 0.1


def test_heavy_noise_is_not_split_as_glitches(clean_motion, locomotion, add_noise):
    clips, _ = clean_motion(add_noise(locomotion, 3, 0.03))
    assert [len(clip) for clip in clips] == [len(locomotion)]


def test_filtering_is_recorded(clean_motion, locomotion, add_noise):
    _, changes = clean_motion(add_noise(locomotion, 1, 0.007))
    assert changes[0].startswith("filtered jitter of")


def test_clean_take_is_only_levelled(clean_motion, locomotion):
    _, changes = clean_motion(locomotion)
    assert [change.split()[0] for change in changes] == ["levelled"]


def test_noisy_take_is_filtered_equally_in_chunks(import_takes, locomotion, add_noise, monkeypatch):
    takes = {"noisy": add_noise(locomotion, 1, 0.007)}
    whole = import_takes(takes).clip("noisy").motion
    monkeypatch.setattr(lazy_motion, "MAX_CHUNK_POSES", 1)
    chunked = import_takes(takes).clip("noisy").motion
    assert np.abs(chunked.positions - whole.positions).mean() < 0.002
