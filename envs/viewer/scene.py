"""Mannequins on a floor, with a camera that follows the first: in a window, or as images.

Lengths are for an adult, and scale with the rig's size.
"""

import time
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch

from mocap.geometry.rotations import UP, Array
from mocap.rigging.rig import Rig
from mocap.tags import PLAIN
from motionvae.character.state import State

from ..core.world import World
from ..task import Marker, select_goal_rows
from .backdrop import LIGHT_DIRECTION, SKY_COLOUR, Backdrop
from .bullet import TO_Z_UP, BulletClient
from .camera import (
    PixelBox,
    compose_camera,
    compute_distance_to_fit,
    compute_pixel_bounds,
    crop_projection,
)
from .legend import KEY_HELP, Legend, add_caption, find_active_bindings, list_key_bindings
from .mannequins import Mannequins
from .props import Props


class Orbit(NamedTuple):
    """Where the camera is, relative to its target."""

    yaw: float  # degrees
    pitch: float  # degrees
    distance: float  # m


MAX_DRAWN_CHARACTERS = 200
PLANTED_CONTACT = 0.5  # a toe with a higher contact value gets a disc
MAX_LAG_SECONDS = 0.25  # a longer delay is dropped, not caught up

# A window's camera starts behind the character, so that W moves away from the viewer, and nearer,
# because its field of view is wider.
WINDOW_ORBIT = Orbit(180.0, -16.0, 2.1)
IMAGE_ORBIT = Orbit(50.0, -16.0, 3.1)
TERRAIN_YAW = 108.0  # degrees; from the side and behind, where stairs ahead do not hide the feet
WIDE_PITCH = -35.0  # degrees, to show a crowd or a task's markers
WIDE_DISTANCE_FACTOR = 2.4  # likewise
CAMERA_TARGET_HEIGHT = 0.85  # m, a little under the hips
CAMERA_SMOOTHING = 0.15  # fraction of its lag that the camera makes up in each frame
CAMERA_CUT_DISTANCE = 2.0  # m; a larger lag means a reset, so the camera cuts
CAMERA_FIT_MARGIN = 0.03  # m more that the camera moves back, so that it seldom does so again

FIELD_OF_VIEW = 42  # degrees; these apply only to images
NEAR_PLANE = 0.2  # m
FAR_PLANE = 80  # m
LIGHTING = {"lightAmbientCoeff": 0.62, "lightDiffuseCoeff": 0.42, "lightSpecularCoeff": 0.03}
BACKGROUND_DEPTH = 0.9995  # PyBullet's depths beyond this are of no body
DEPTH_BIAS = 2e-5  # draws what lies flat on the floor in front of it
BOUNDS_MARGIN = 0.2  # m around the mannequins and the dots, to include the discs under toes
FLOOR_DROP_DECIMALS = 2  # of a metre; each new value costs a new backdrop
_Z_AXIS = 2


class ViewerScene:
    """Draws `count` characters on `rig`, in a window or else for `render_image`.

    The scene moves under a fixed camera, which keeps the shadows sharp on a long walk.
    """

    def __init__(self, rig: Rig, count: int = 1, window: bool = False) -> None:
        self.rig = rig
        self.count = min(count, MAX_DRAWN_CHARACTERS)
        self.window = window
        self.client = BulletClient(window, SKY_COLOUR)
        self._disable_default_features()
        self._mannequins = Mannequins(self.client, rig, self.count)
        self.props = Props(self.client, rig.size, draw_floor=window)
        self.client.configureDebugVisualizer(lightPosition=(TO_Z_UP @ LIGHT_DIRECTION * 2).tolist())
        self.client.configureDebugVisualizer(self.client.COV_ENABLE_RENDERING, 1)

        self.origin = np.zeros(3)  # the point of the ground that the camera follows
        self.bones = np.zeros((0, 2, 3))  # the ends of each, relative to `origin` like all below
        self.bounding_points: Array | None = None  # all that is drawn lies near them, if known
        self._followed_points = np.zeros((1, 3))  # the bounding points of the first mannequin
        self._has_drawn = False
        self._next_frame_time = 0.0  # by `time.perf_counter`
        self._caption = ""
        self._legend: Legend | None = None

        self.backdrop: Backdrop | None = None
        self._camera_target = (0, 0, CAMERA_TARGET_HEIGHT * rig.size)
        orbit = WINDOW_ORBIT if window else IMAGE_ORBIT
        self._set_orbit(orbit._replace(distance=orbit.distance * rig.size))
        self._present_frame()

    def _disable_default_features(self) -> None:
        """Turn off PyBullet's own interface, and rendering while the bodies are created."""
        features = ["GUI", "KEYBOARD_SHORTCUTS", "MOUSE_PICKING", "RENDERING"]
        if self.window:
            features.append("TINY_RENDERER")
        for feature in features:
            self.client.configureDebugVisualizer(getattr(self.client, f"COV_ENABLE_{feature}"), 0)

    def _set_orbit(self, orbit: Orbit) -> None:
        self._orbit = orbit
        self.backdrop = None
        self.client.resetDebugVisualizerCamera(
            orbit.distance, orbit.yaw, orbit.pitch, self._camera_target
        )

    def draw_pose(self, orientations: Array, positions: Array, contacts: Array) -> None:
        """Draw (count, J, 3, 3) and (count, J, 3) world poses, and (N, 2) planted toes."""
        self._update_bodies(orientations, positions, contacts, markers=(), floor_height=0.0)
        self._present_frame()

    @torch.no_grad()
    def draw_world(self, world: World) -> None:
        """Draw the first `count` characters of `world`, with its task's markers."""
        character = world.character
        body = world.body.select_rows(slice(self.count))
        goal = select_goal_rows(world.goal, slice(self.count))
        pose = character.pose(body)
        markers = world.task.markers(body, goal)
        if not self._has_drawn:
            self._configure_for_world(world, markers)

        orientations = pose.orientations.cpu().numpy()
        positions = pose.positions.cpu().numpy()
        toes = positions[0, [leg.toe for leg in self.rig.legs]]
        is_planted = body.contacts[0].cpu().numpy() > PLANTED_CONTACT
        floor_height = float(character.terrain.get_floor_height(body)[0])
        self._update_bodies(orientations, positions, toes[is_planted, ::2], markers, floor_height)
        self._update_text(world, body)
        self._present_frame()

    def _configure_for_world(self, world: World, markers: Sequence[Marker]) -> None:
        """Create the terrain, and choose an orbit that shows what matters in `world`."""
        if world.character.ground:
            self.props.set_ground(world.character.ground)
            if not self.window:
                self._set_orbit(self._orbit._replace(yaw=TERRAIN_YAW))
        if self.count > 1 or not _has_only_dots(markers):
            distance = WIDE_DISTANCE_FACTOR * self._orbit.distance
            self._set_orbit(Orbit(self._orbit.yaw, WIDE_PITCH, distance))

    def _update_bodies(
        self,
        orientations: Array,
        positions: Array,
        contacts: Array,
        markers: Sequence[Marker],
        floor_height: float,
    ) -> None:
        self._follow_point(positions[0, self.rig.anatomy.hips] * [1, 0, 1] + UP * floor_height)
        positions = positions - self.origin
        self._mannequins.apply_pose(orientations, positions)
        self.props.draw(markers, contacts, self.origin)
        if not self.window:  # only `render_image` needs these
            self.bones = positions[:, self._mannequins.bone_joints].reshape(-1, 2, 3)
            self._update_bounding_points(orientations, positions, markers, floor_height)
        self._has_drawn = True

    def _follow_point(self, point: Array) -> None:
        lag = np.linalg.norm(point - self.origin)
        if not self._has_drawn or lag > CAMERA_CUT_DISTANCE * self.rig.size:
            self.origin = point
        self.origin = self.origin + CAMERA_SMOOTHING * (point - self.origin)

    def _update_bounding_points(
        self, orientations: Array, positions: Array, markers: Sequence[Marker], floor_height: float
    ) -> None:
        mannequin_points = self._mannequins.compute_bounding_points(orientations, positions)
        self._followed_points = mannequin_points[0]
        if self.props.terrain_bodies or not _has_only_dots(markers):
            self.bounding_points = None
            return
        dots = [
            self.props.project_to_ground(marker.points.cpu().numpy(), floor_height) - self.origin
            for marker in markers
        ]
        self.bounding_points = np.vstack([*mannequin_points, *dots])

    def _update_text(self, world: World, body: State) -> None:
        character = world.character
        active_bindings = find_active_bindings(character, body)
        if not self.window:
            names = (binding.name for binding in active_bindings if binding.name != PLAIN.kind)
            self._caption = "  ".join(names)
            return
        if self._legend is None:
            key_help = f"{world.task.key_help}\n{KEY_HELP}".strip()
            self._legend = Legend(self.client, list_key_bindings(character), key_help)
        speed = float(character.terrain.get_travel_velocity(body)[0].norm())
        self._legend.draw(active_bindings, speed)

    def render_image(self, width: int = 640, height: int = 368) -> Array:
        """Render the last drawn frame on the CPU, as (height, width, 3) bytes.

        The camera moves back, permanently, whenever the first mannequin would leave the image.
        """
        projection = self.client.computeProjectionMatrixFOV(
            FIELD_OF_VIEW, width / height, NEAR_PLANE, FAR_PLANE * self.rig.size
        )
        self._fit_followed_mannequin(projection)
        view = self._compute_view()
        backdrop = self._get_backdrop(compose_camera(view, projection), width, height)

        # PyBullet's time is proportional to the pixels, so it renders only those that bodies cover.
        box = PixelBox(0, 0, width, height)
        if self.bounding_points is not None:
            margin = BOUNDS_MARGIN * self.rig.size
            box = compute_pixel_bounds(backdrop.camera, self.bounding_points, margin, width, height)
        colours, depths, body_ids = self._render_bodies(
            box, view, crop_projection(projection, box, width, height)
        )

        image = backdrop.paint_floor(self.origin, self.bones)
        region = np.s_[box.top : box.bottom, box.left : box.right]
        is_visible = depths < backdrop.depth[region].clip(max=BACKGROUND_DEPTH) + DEPTH_BIAS
        image[region][is_visible] = colours[is_visible, :3]
        if self.props.terrain_bodies:  # then the box is the whole image
            is_terrain = np.isin(body_ids, self.props.terrain_bodies).reshape(height, width)
            is_terrain &= is_visible
            image[is_terrain] = backdrop.shade_pixels(image, depths, is_terrain, self.bones)
        return add_caption(image, self._caption) if self._caption else image

    def _fit_followed_mannequin(self, projection: Sequence[float]) -> None:
        camera = compose_camera(self._compute_view(), projection)
        if extra_distance := compute_distance_to_fit(camera, self._followed_points):
            distance = self._orbit.distance + extra_distance + CAMERA_FIT_MARGIN * self.rig.size
            self._set_orbit(self._orbit._replace(distance=distance))

    def _get_backdrop(self, camera: Array, width: int, height: int) -> Backdrop:
        """Return the backdrop, which is rebuilt if the orbit, the size or the floor has changed."""
        floor_drop = round(float(self.origin[1]) - self.props.floor_height, FLOOR_DROP_DECIMALS)
        if (
            self.backdrop is None
            or self.backdrop.depth.shape != (height, width)
            or self.backdrop.floor_drop != floor_drop
        ):
            self.backdrop = Backdrop(
                camera, width, height, self.rig.size, self._orbit.distance, floor_drop
            )
        return self.backdrop

    def _compute_view(self) -> Sequence[float]:
        yaw, pitch, distance = self._orbit
        return self.client.computeViewMatrixFromYawPitchRoll(
            self._camera_target, distance, yaw, pitch, 0, _Z_AXIS
        )

    def _render_bodies(
        self, box: PixelBox, view: Sequence[float], projection: Sequence[float]
    ) -> tuple[Array, Array, Sequence[int]]:
        """Return the RGBA colour, the depth and the body's id at each pixel of `box`."""
        width = box.right - box.left
        height = box.bottom - box.top
        _, _, colours, depths, body_ids = self.client.getCameraImage(
            width,
            height,
            view,
            projection,
            lightDirection=(TO_Z_UP @ LIGHT_DIRECTION).tolist(),
            **LIGHTING,
            renderer=self.client.ER_TINY_RENDERER,
        )
        return (
            np.frombuffer(bytes(colours), np.uint8).reshape(height, width, 4),
            np.asarray(depths, np.float32).reshape(height, width),
            body_ids,
        )

    def _present_frame(self) -> None:
        """Make the window render one frame, and no more until the next call.

        By default it renders continuously, and many calls to PyBullet then wait for a frame.
        """
        self.client.configureDebugVisualizer(self.client.COV_ENABLE_SINGLE_STEP_RENDERING, 1)

    def wait_for_frame(self, seconds: float) -> bool:
        """Sleep until the next frame of `seconds` is due. Return False if it is a frame overdue."""
        now = time.perf_counter()
        self._next_frame_time = max(self._next_frame_time + seconds, now - MAX_LAG_SECONDS)
        time.sleep(max(0.0, self._next_frame_time - now))
        return now - self._next_frame_time < seconds

    def close(self) -> None:
        """Close the window or the offscreen connection."""
        self.client.close()


def _has_only_dots(markers: Sequence[Marker]) -> bool:
    """Return whether all `markers` are dots, which are small and stay near the characters."""
    return all(marker.kind == "dot" for marker in markers)
