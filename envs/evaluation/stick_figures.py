"""Stick-figure rendering for the report: a looping GIF, or a strip of poses."""

import io

import numpy as np
from PIL import Image, ImageDraw

from mocap.analysis.coverage import MIN_RUNNING_SPEED
from mocap.geometry.rotations import yaw_to_matrix
from mocap.motion import FPS, Motion
from mocap.rigging.rig import Rig

FRAME_MILLISECONDS = 1000 / FPS

PANEL_SIZE = 240  # pixels, square
SUPERSAMPLING = 2
CANVAS_PANEL_SIZE = PANEL_SIZE * SUPERSAMPLING  # pixels, before downsampling
PANEL_SPAN = 2.1  # m across a panel, for an adult
FLOOR_POSITION = 0.96  # fraction of a panel's height, from the top
FLOOR_MARK_SPACING = 0.5  # m; the marks make a sliding foot visible
BONE_WIDTH = 3  # pixels

STRIP_POSE_COUNT = 14
STRIP_FRAME_STRIDE = 2  # frames between poses, at least
STRIP_POSE_SPACING = 0.42  # panels between poses

BACKGROUND_GREY = 255
FLOOR_GREY = 200
RIGHT_LIMB_GREY = 30
LEFT_LIMB_GREY = 140  # paler, since the left limbs are on the far side


class _StickFigure:
    """A motion projected from its right side, so that it travels right, or from the front."""

    def __init__(self, rig: Rig, motion: Motion, from_front: bool) -> None:
        view_yaw = np.pi / 2 if from_front else 0.0
        axes = yaw_to_matrix(rig.compute_heading(motion).mean() + view_yaw)
        self.pixels_per_metre = CANVAS_PANEL_SIZE / (PANEL_SPAN * rig.size)
        self.hip_x = (rig.get_hip_centre(motion) @ axes)[:, 2]  # (T,) m to the right
        self.points = (motion.positions @ axes)[..., [2, 1]]  # (T, J, 2) m to the right and up
        left_limbs = (rig.legs + rig.anatomy.arms)[::2]
        self.left_joints = {joint for limb in left_limbs for joint in limb.joints[1:]}
        far_side_first = sorted(rig.body[1:], key=lambda joint: joint not in self.left_joints)
        self.bones = [(rig.skeleton.parents[joint], joint) for joint in far_side_first]

    def draw(self, canvas: Image.Image, frame: int, offset: float, floor_marks: bool) -> None:
        """Draw `frame` with the hips centred in the panel that is `offset` panels from the left."""
        pen = ImageDraw.Draw(canvas)
        size = CANVAS_PANEL_SIZE
        scale = self.pixels_per_metre
        origin_x = (offset + 0.5) * size - self.hip_x[frame] * scale
        floor_y = FLOOR_POSITION * size
        if floor_marks:
            nearest_mark = np.round(self.hip_x[frame] / FLOOR_MARK_SPACING)
            for mark in FLOOR_MARK_SPACING * (nearest_mark + np.arange(-1, 2)):
                x = origin_x + mark * scale
                pen.line([x, floor_y, x, size], FLOOR_GREY, SUPERSAMPLING)
        pen.line([offset * size, floor_y, (offset + 1) * size, floor_y], FLOOR_GREY, SUPERSAMPLING)
        points = np.array([origin_x, floor_y]) + self.points[frame] * [scale, -scale]
        for parent, joint in self.bones:
            grey = LEFT_LIMB_GREY if joint in self.left_joints else RIGHT_LIMB_GREY
            pen.line([*points[parent], *points[joint]], grey, BONE_WIDTH * SUPERSAMPLING)


def render_animation(rig: Rig, motion: Motion, from_front: bool) -> bytes:
    """Render a looping GIF. Its delays are multiples of 10 ms that add up to the true duration."""
    figure = _StickFigure(rig, motion, from_front)
    images = []
    for frame in range(len(motion)):
        canvas = _create_canvas(1)
        figure.draw(canvas, frame, 0, floor_marks=True)
        images.append(canvas.reduce(SUPERSAMPLING))
    delays = np.diff(np.round(np.arange(len(images) + 1) * FRAME_MILLISECONDS, -1)).tolist()
    file = io.BytesIO()
    images[0].save(file, "GIF", save_all=True, append_images=images[1:], duration=delays, loop=0)
    return file.getvalue()


def render_strip(rig: Rig, motion: Motion, from_front: bool) -> bytes:
    """Render a PNG of poses side by side.

    Steady travel is shown at every second frame. Any other motion is sampled from start to end.
    """
    figure = _StickFigure(rig, motion, from_front)
    canvas = _create_canvas(1 + (STRIP_POSE_COUNT - 1) * STRIP_POSE_SPACING)
    changes_speed = np.ptp(np.diff(figure.hip_x)) * FPS > MIN_RUNNING_SPEED / 2
    stays_in_place = np.ptp(figure.hip_x) < FLOOR_MARK_SPACING
    stride = STRIP_FRAME_STRIDE
    if changes_speed or stays_in_place:
        stride = max(stride, len(motion) // STRIP_POSE_COUNT)
    for index, frame in enumerate(range(0, len(motion), stride)[:STRIP_POSE_COUNT]):
        figure.draw(canvas, frame, index * STRIP_POSE_SPACING, floor_marks=False)
    file = io.BytesIO()
    canvas.reduce(SUPERSAMPLING).save(file, "PNG")
    return file.getvalue()


def _create_canvas(panel_count: float) -> Image.Image:
    width = round(panel_count * PANEL_SIZE) * SUPERSAMPLING
    return Image.new("L", (width, CANVAS_PANEL_SIZE), BACKGROUND_GREY)
