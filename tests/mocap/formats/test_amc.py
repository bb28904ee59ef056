import numpy as np
import pytest

from mocap.errors import InputError
from mocap.formats import amc

ASF = """:units
 length 0.45
:root
 order TX TY TZ RX RY RZ
 axis XYZ
 position 0 0 0
 orientation 0 0 0
:bonedata
 begin
  name arm
  direction 1 0 0
  length 2
  axis 0 0 90 XYZ
  dof rx
 end
 begin
  name hand
  direction 1 0 0
  length 1
  axis 0 0 0 XYZ
 end
:hierarchy
 begin
  root arm
  arm hand
 end
"""
AMC = ":FULLY-SPECIFIED\n:DEGREES\n1\nroot 0 5 0 0 0 0\narm 90\n2\nroot 3 5 0 0 0 90\narm 0\n"


def test_bone_rotates_about_its_own_axes():
    hand_positions = amc.parse_amc(ASF, AMC).positions[:, 2]
    np.testing.assert_allclose(hand_positions, [[0, 5, -2], [3, 7, 0]], atol=1e-12)


def test_root_position_and_orientation_transform_all_frames():
    asf = ASF.replace("position 0 0", "position 10 20")
    asf = asf.replace("orientation 0 0", "orientation 0 90")
    motion = amc.parse_amc(asf, AMC)
    np.testing.assert_allclose(motion.root, [[10, 25, 0], [10, 25, -3]], atol=1e-12)
    np.testing.assert_allclose(motion.positions[:, 2], [[8, 25, 0], [10, 27, -3]], atol=1e-12)


@pytest.mark.parametrize(
    ("line", "fps"),
    [("", 120), (":SAMPLES-PER-SECOND 60\n", 60), (":samples-per-second\t59,94 # NTSC\n", 59.94)],
)
def test_stated_frame_rate_is_used(line, fps):
    assert amc.parse_amc(ASF, line + AMC).fps == fps


@pytest.mark.parametrize("rate", ["0", "fast", ""])
def test_invalid_frame_rate_is_reported_with_its_line(rate):
    with pytest.raises(InputError, match="line 1: "):
        amc.parse_amc(ASF, f":SAMPLES-PER-SECOND {rate}\n{AMC}")


def test_carriage_return_line_endings_are_accepted():
    motion = amc.parse_amc(("# a comment\n" + ASF).replace("\n", "\r"), AMC.replace("\n", "\r"))
    np.testing.assert_array_equal(motion.positions, amc.parse_amc(ASF, AMC).positions)


def test_unknown_channel_is_refused():
    with pytest.raises(InputError, match=r"arm the unknown .*rq"):
        amc.parse_amc(ASF.replace("dof rx", "dof rq"), AMC)
