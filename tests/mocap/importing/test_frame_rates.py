from dataclasses import replace

import pytest

from mocap.errors import InputError
from mocap.importing import ImportOptions, import_motion


def misstate_rate(motion, true_fps, stated_fps):
    """Return `motion` as if recorded at `true_fps` in a file that states `stated_fps`."""
    return replace(motion.resample(true_fps), fps=stated_fps)


def get_clip_seconds(dataset):
    spans = zip(dataset.names, dataset.spans, strict=True)
    return {name: round((stop - start) / 30) for name, (start, stop) in spans}


@pytest.fixture(scope="module")
def slow(straight_walk):
    return misstate_rate(straight_walk, 120, 30)


def test_implausible_file_is_skipped(import_takes, straight_walk, walk, idle, slow):
    takes = {"a": straight_walk, "b": walk, "idle": idle, "slow": slow}
    (message,) = import_takes(takes).provenance["skipped"]
    assert "slow.bvh" in message
    assert "30 fps looks wrong" in message


def test_rate_applies_only_to_implausible_file(import_takes, straight_walk, walk, idle, slow):
    takes = {"a": straight_walk, "b": walk, "idle": idle, "slow": slow}
    dataset = import_takes(takes, fps=120)
    assert get_clip_seconds(dataset) == {"a": 8, "b": 4, "idle": 2, "slow": 8}
    assert dataset.provenance["change_counts"]["retimed"] == 1


@pytest.mark.parametrize(("true_fps", "stated_fps"), [(120, 30), (60, 30), (60, 120), (100, 120)])
def test_directory_with_one_wrong_rate_is_retimed_whole(
    import_takes, straight_walk, idle, true_fps, stated_fps
):
    takes = {
        "a": misstate_rate(straight_walk, true_fps, stated_fps),
        "idle": misstate_rate(idle, true_fps, stated_fps),
    }
    assert get_clip_seconds(import_takes(takes, fps=true_fps)) == {"a": 8, "idle": 2}


def test_file_with_another_correct_rate_keeps_it(import_takes, straight_walk, walk):
    takes = {"right": straight_walk, "wrong": misstate_rate(walk, 60, 120)}
    assert get_clip_seconds(import_takes(takes, fps=60)) == {"right": 8, "wrong": 4}


def test_single_file_is_retimed_at_any_tempo(import_takes, straight_walk):
    assert get_clip_seconds(import_takes({"a": straight_walk}, fps=120)) == {"a": 2}


def test_confirmed_rate_retimes_nothing(import_takes, straight_walk, slow):
    takes = {"fast": straight_walk.resample(60), "slow": slow}
    assert get_clip_seconds(import_takes(takes, fps=30)) == {"fast": 8, "slow": 32}


def test_take_with_ambiguous_rate_is_skipped(import_takes, straight_walk, idle, slow):
    dataset = import_takes({"a": straight_walk, "b": slow, "c": slow[240:], "idle": idle}, fps=120)
    assert get_clip_seconds(dataset) == {"a": 8, "b": 8, "c": 6}
    (message,) = dataset.provenance["skipped"]
    assert "idle.bvh" in message
    assert "`fps_for`" in message


def test_correct_take_among_wrong_ones_is_not_retimed(import_takes, straight_walk):
    half_speed = misstate_rate(straight_walk, 60, 30)
    dataset = import_takes({"a": half_speed, "b": half_speed[60:], "good": straight_walk}, fps=60)
    assert get_clip_seconds(dataset) == {"a": 8, "b": 7}
    assert "good.bvh" in dataset.provenance["skipped"][0]


@pytest.mark.parametrize("name", ["idle", "idle.bvh", "i*"])
def test_fps_for_selects_takes_whose_tempo_is_inconclusive(import_takes, straight_walk, idle, name):
    takes = {"a": straight_walk, "idle": misstate_rate(idle, 60, 30)}
    with pytest.raises(InputError, match="name them with `fps_for`"):
        import_takes(takes, fps=60)
    assert get_clip_seconds(import_takes(takes, fps=60, fps_for=(name,))) == {"a": 8, "idle": 2}


def test_fps_for_with_unknown_name_is_rejected(import_takes, walk):
    with pytest.raises(InputError, match="no take is named 'b'; one is 'a'"):
        import_takes({"a": walk}, fps=60, fps_for=("b",))


@pytest.mark.parametrize("fps", [0, 10_001])
def test_fps_outside_valid_range_is_rejected(import_takes, walk, fps):
    with pytest.raises(InputError, match=f"`fps` must be between 1 and 10000, got {fps}"):
        import_takes({"a": walk}, fps=fps)


def test_fps_for_without_fps_is_rejected(import_takes, walk):
    with pytest.raises(InputError, match="`fps_for` needs `fps`"):
        import_takes({"a": walk}, fps_for=("a",))


def test_real_implausible_file_does_not_retime_real_walk(
    external_data_directory, formats_directory, tmp_path
):
    sources = [
        external_data_directory / "mocap/accad/Male1_B3_Walk.bvh",
        formats_directory / "cmu_amc2bvh_16_01.bvh",
    ]
    walk_only = import_motion(sources[:1], tmp_path / "a.h5")
    both = import_motion(sources, tmp_path / "b.h5", ImportOptions(fps=120))
    assert both.spans[0] == walk_only.spans[0]
    assert both.frame_count == walk_only.frame_count + 81


def test_rate_applies_to_all_amc_files(external_data_directory, tmp_path):
    files = sorted((external_data_directory / "mocap/cmu_more/jump").glob("*.amc"))[:3]
    dataset = import_motion(files, tmp_path / "a.h5", ImportOptions(fps=60))
    assert dataset.provenance["change_counts"]["retimed"] == 3
