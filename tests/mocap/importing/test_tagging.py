"""Tags from directories and CSV files, and the trimming of untrimmed takes."""

import shutil

import pytest

from mocap.dataset import count_frames
from mocap.errors import InputError
from mocap.export import export_motion
from mocap.importing import ImportOptions, import_motion
from mocap.tags import PLAIN, Tag, get_path_tag


@pytest.fixture(scope="module")
def take_directory(rig, read_recording, walk_file, tmp_path_factory):
    """A plain walk, a walk in the zombie style from 4 s to 16 s, and a kick at 2 s of standing."""
    directory = tmp_path_factory.mktemp("takes")
    export_motion(directory / "long.bvh", read_recording("zombie"), rig)
    export_motion(directory / "kick.bvh", read_recording("kick"), rig)
    shutil.copy(walk_file, directory)
    return directory


@pytest.fixture(scope="module")
def directory_tagged_dataset(take_directory, tmp_path_factory):
    source = tmp_path_factory.mktemp("tagged")
    for name, subdirectory in (("long", "styles/zombie"), ("kick", "actions/kick"), ("walk", "")):
        (source / subdirectory).mkdir(parents=True, exist_ok=True)
        shutil.copy(take_directory / f"{name}.bvh", source / subdirectory)
    return import_motion([source], source / "a.h5")


@pytest.fixture(scope="module")
def csv_tagged_dataset(take_directory, tmp_path_factory):
    table = "clip;start;end;tag\nLONG.bvh;5;15,5;styles/Zombie\nkick;;;action kick\n"
    return import_with_tags(take_directory, tmp_path_factory.mktemp("csv"), table)


def import_with_tags(source, output_directory, table):
    (output_directory / "tags.csv").write_text(table)
    options = ImportOptions(tags=str(output_directory / "tags.csv"))
    return import_motion([source], output_directory / "a.h5", options)


def get_time_ranges(dataset, tag_name):
    return [segment.seconds for segment in dataset.segments if segment.name == tag_name]


@pytest.mark.parametrize(
    ("clip", "tag"),
    [
        ("walk", PLAIN),
        ("styles/zombie/a", Tag("style", "zombie")),
        ("day 1/Actions/Jump/left/a", Tag("action", "Jump")),
        ("style/limp", Tag("style", "limp")),
        ("styles/Plain/a", PLAIN),
        ("freestyles/a", PLAIN),
    ],
)
def test_directory_determines_tag(clip, tag):
    assert get_path_tag(clip) == tag


def test_style_is_trimmed(directory_tagged_dataset):
    (time_range,) = get_time_ranges(directory_tagged_dataset, "zombie")
    assert time_range == pytest.approx((4.3, 16.3), abs=1)


def test_action_is_trimmed(directory_tagged_dataset):
    ((start, end),) = get_time_ranges(directory_tagged_dataset, "kick")
    assert 1.8 < start < 2.3
    assert 3 < end < 5.5


def test_trimmed_frames_of_tagged_takes_are_not_plain(directory_tagged_dataset):
    dataset = directory_tagged_dataset
    assert dataset.get_plain_spans() == dataset.select_spans(["walk"])


def test_inspect_prints_time_ranges(directory_tagged_dataset, run_cli):
    ((start, end),) = get_time_ranges(directory_tagged_dataset, "kick")
    assert f"{start:.2f} to {end:.2f} s" in run_cli("inspect", directory_tagged_dataset.path)


def test_row_with_times_overrides_trimming(csv_tagged_dataset):
    assert get_time_ranges(csv_tagged_dataset, "Zombie") == [[5, 15.5]]


def test_frames_outside_row_stay_plain(csv_tagged_dataset):
    frame_count = count_frames(csv_tagged_dataset.get_plain_spans(["long"]))
    assert frame_count == pytest.approx(9.5 * 30, abs=2)


def test_row_without_times_tags_whole_take(csv_tagged_dataset):
    assert len(get_time_ranges(csv_tagged_dataset, "kick")) == 1
    assert csv_tagged_dataset.get_plain_spans(["kick"]) == []


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("long,1,5,zombie", "line 2: is 'zombie' a style or an action"),
        ("lang,1,5,styles/a", "line 2: there is no usable clip 'lang'"),
        ("long,5,1,styles/a", "line 2: start must be 0 or more, and before end"),
        ("long,120,480,styles/a", "line 2: long ends at 20.0 s; start and end are in seconds"),
        ("long,1,5,styles/a\nlong,4,8,styles/b", "line 3: overlaps"),
    ],
)
def test_invalid_row_is_reported_with_its_line(take_directory, tmp_path, rows, message):
    with pytest.raises(InputError, match=message):
        import_with_tags(take_directory, tmp_path, f"clip,start,end,tag\n{rows}\n")
    assert not (tmp_path / "a.h5").exists()


def test_real_take_is_trimmed_of_plain_walk_and_t_poses(external_data_directory, tmp_path):
    take = external_data_directory / "mocap/100style_more/Chicken/Chicken_FR.bvh"
    dataset = import_motion([take], tmp_path / "a.h5", tag=Tag("style", "chicken"))
    ((start, end),) = get_time_ranges(dataset, "chicken")
    assert 7 < start < 10
    assert 84 < end < 87.5
