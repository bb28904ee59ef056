import tracemalloc

import numpy as np
import pytest

from mocap.errors import InputError
from mocap.formats import bvh_reader, read_motion, read_takes

SMALL_BVH = """HIERARCHY
ROOT a b:c
{
 OFFSET 5 5 5
 CHANNELS 6 Zrotation Xrotation Yrotation Xposition Yposition Zposition
 JOINT child
 {
  OFFSET 1 0 0
  CHANNELS 3 Zrotation Xrotation Yrotation
  End Site
  {
   OFFSET 0 2 0
  }
 }
}
MOTION
Frames: 3
Frame Time: 0.04
90 0 0 10 20 30 0 0 0
0 0 90 0 0 0 0 0 0
0 0 0 0.5 0 0 0 0 0
"""
EXTRA_ROWS = "0 0 0 0 0 0 0 0 1\n\n" * 20


def test_joint_names_may_contain_spaces_and_colons():
    assert bvh_reader.parse_bvh(SMALL_BVH).skeleton.names == ("a b:c", "child")


def test_frame_rate_follows_frame_time():
    assert bvh_reader.parse_bvh(SMALL_BVH).fps == 25


def test_positions_match_known_values():
    expected = [[10, 21, 30], [0, 0, -1], [1.5, 0, 0]]
    np.testing.assert_allclose(
        bvh_reader.parse_bvh(SMALL_BVH).positions[:, 1], expected, atol=1e-12
    )


@pytest.mark.parametrize(
    "data",
    [
        SMALL_BVH.replace("\n", "\r\n").encode(),
        SMALL_BVH.replace("\n", "\r").encode(),
        SMALL_BVH.replace("\n", " \n\n").encode(),
        SMALL_BVH.lower().rstrip().encode("utf-8-sig"),
        SMALL_BVH.encode("utf-16"),
        SMALL_BVH.replace("0.5", "5e-1").replace("10 20", "+1E1\t 020.").encode(),
        SMALL_BVH.replace("0.5", "0,5").encode(),
        SMALL_BVH.replace("Frames: 3", "Frames: 4").encode(),
        SMALL_BVH.replace("Frames: 3", "Frames: 2").encode(),
        SMALL_BVH.replace("child\n {", "ребёнок {").encode(),
    ],
    ids=[
        "crlf",
        "cr",
        "blank_lines",
        "lower_case_with_bom",
        "utf_16",
        "exponents",
        "decimal_comma",
        "frame_count_too_high",
        "frame_count_too_low",
        "brace_after_cyrillic_name",
    ],
)
def test_syntax_variants_give_the_same_positions(tmp_path, data):
    (tmp_path / "a.bvh").write_bytes(data)
    np.testing.assert_array_equal(
        read_motion(tmp_path / "a.bvh").positions, bvh_reader.parse_bvh(SMALL_BVH).positions
    )


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "empty"),
        ("hello", "no HIERARCHY"),
        (SMALL_BVH[:150], "ends before its MOTION"),
        (SMALL_BVH[:-7], "line 21: .* cut short"),
        (SMALL_BVH.replace("Frames: 3", "Frames: 9"), "line 21: .* cut short"),
        (SMALL_BVH.replace("0.5", "nan"), "line 21: 'nan'"),
        (SMALL_BVH.replace("0.5", "1.2.3"), "line 21: '1.2.3'"),
        (SMALL_BVH.replace("0.5", "true"), "line 21: 'true'"),
        (SMALL_BVH.replace("30 0 0 0\n", "30 0 0\n0 "), "line 19: 8 values"),
        (SMALL_BVH.replace("Frames: 3", "Frames: 1000000000"), "past the limit"),
        (SMALL_BVH.replace("0.04", "0"), "cannot last"),
        (SMALL_BVH + SMALL_BVH, "line 22: a second BVH file"),
        (SMALL_BVH.replace(" JOINT", "}\nJOINT"), "line 7: a JOINT outside any ROOT"),
        (SMALL_BVH.replace("Xposition", "Wposition"), "line 5: unknown channel"),
        ("ROOT a\n{\n" + "JOINT b\n{\n" * 300 + "MOTION\n", "deeper than the limit"),
        (SMALL_BVH.replace("OFFSET 1 0 0", "OFFSET 1 0"), "line 8: cannot parse 'OFFSET 1 0'"),
        (SMALL_BVH.replace("}\nMOTION", "MOTION"), "never closed"),
    ],
    ids=lambda value: value[-24:],
)
def test_damaged_file_is_reported_with_its_cause(tmp_path, text, cause):
    (tmp_path / "bad.bvh").write_text(text)
    with pytest.raises(InputError, match=f"bad.bvh: .*{cause}"):
        read_motion(tmp_path / "bad.bvh")


def test_rows_of_all_chunks_are_read(monkeypatch):
    monkeypatch.setattr(bvh_reader, "_CHUNK_LENGTH", 30)
    assert len(bvh_reader.parse_bvh(SMALL_BVH + EXTRA_ROWS)) == 23


def test_error_in_later_chunk_is_reported_with_its_line(monkeypatch):
    monkeypatch.setattr(bvh_reader, "_CHUNK_LENGTH", 30)
    with pytest.raises(InputError, match="line 62: 'x'"):
        bvh_reader.parse_bvh(SMALL_BVH + EXTRA_ROWS + "0 0 0 0 0 0 0 0 x")


def test_multiple_roots_become_separate_takes(tmp_path):
    header, _, timing = SMALL_BVH.partition("MOTION")
    rows = [f"{row} 0 0 0 7 8 9 0 0 0" for row in timing.splitlines()[3:]]
    two_actors = header + header.removeprefix("HIERARCHY") + "MOTION"
    (tmp_path / "a.bvh").write_text("\n".join([two_actors, *timing.splitlines()[1:3], *rows]))
    takes = read_takes(tmp_path / "a.bvh")
    np.testing.assert_array_equal(takes["1"].positions, bvh_reader.parse_bvh(SMALL_BVH).positions)
    np.testing.assert_allclose(takes["2"].positions, [[[7, 8, 9], [8, 8, 9]]] * 3)


def test_long_take_is_read_in_bounded_memory(tmp_path, monkeypatch, walk_file):
    monkeypatch.setattr(bvh_reader, "_MAX_FLOAT64_POSES", 10_000)
    monkeypatch.setattr(bvh_reader, "_CHUNK_LENGTH", 10_000)
    text = walk_file.read_text()
    expected = read_motion(walk_file)
    rows = text.split("Frame Time")[1].partition("\n")[2]
    path = tmp_path / "long.bvh"
    path.write_text(text + rows * 49)
    tracemalloc.start()
    motion = read_motion(path)
    _, peak_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak_bytes < 3.2 * path.stat().st_size
    np.testing.assert_allclose(motion[-len(expected) :].positions, expected.positions, atol=1e-3)


def test_rows_without_a_space_before_a_minus_sign_are_split():
    motion = bvh_reader.parse_bvh(SMALL_BVH.replace("90 0 0 10 20 30", "90-0-0.-1.5-2.25-3"))
    np.testing.assert_allclose(motion.root[0], [-1.5, -2.25, -3])


def test_negative_exponents_are_not_split_in_joined_rows():
    motion = bvh_reader.parse_bvh(SMALL_BVH.replace("10 20 30", "1e-5-2.5E-1-3"))
    np.testing.assert_allclose(motion.root[0], [1e-5, -0.25, -3])


def test_offset_without_a_space_before_a_minus_sign_is_split():
    motion = bvh_reader.parse_bvh(SMALL_BVH.replace("OFFSET 1 0 0", "OFFSET 1-2e-1-3"))
    np.testing.assert_allclose(motion.skeleton.offsets[1], [1, -0.2, -3])


def test_joined_row_with_an_extra_value_is_refused_with_its_line():
    with pytest.raises(InputError, match="line 19: 10 values"):
        bvh_reader.parse_bvh(SMALL_BVH.replace("10 20 30", "10-20-30-40"))
