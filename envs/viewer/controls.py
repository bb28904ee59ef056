"""The window's keyboard and mouse."""

import math

import numpy as np

from mocap.analysis.coverage import Coverage
from mocap.geometry.rotations import UP, Array

from .camera import cast_rays_to_floor, compose_camera
from .scene import ViewerScene

RUN_SPEED_FRACTION = 0.9  # of the top speed, which leaves a margin for turning
MAX_CLICK_HEIGHT = 1.2  # m above the followed character's floor, from which a click's ray is tested
CLICK_HEIGHT_STEP = 0.01  # m between the heights at which it is tested
CLICK_TOLERANCE = 1e-6  # m; absorbs rounding where the ground is at a tested height
CAMERA_YAW_BEHIND = 180  # degrees; PyBullet's yaw for a camera that looks along +Z
# PyBullet has no constants for these two.
_MOUSE_BUTTON_EVENT = 2
_LEFT_BUTTON = 0


class Controls:
    """The user's input, as of the last `poll_keys`. It implements `UserInput` for tasks."""

    def __init__(self, scene: ViewerScene) -> None:
        self._scene = scene
        self._client = scene.client
        self.held_keys: set[int] = set()
        self._released_keys: set[int] = set()
        self._facing = 0.0  # radians, as last commanded

    def reset(self) -> None:
        """Forget the last commanded facing."""
        self._facing = 0.0

    def poll_keys(self) -> None:
        """Read the keyboard events since the last call."""
        client = self._client
        events = [(_to_lower_case(key), flags) for key, flags in client.getKeyboardEvents().items()]
        self.held_keys = {key for key, flags in events if flags & client.KEY_IS_DOWN}
        # Of a tap that is over within one of its frames, PyBullet reports only the release.
        self._released_keys = {key for key, flags in events if flags & client.KEY_WAS_RELEASED}

    def was_tapped(self, *keys: str) -> bool:
        """Return whether any of `keys` was tapped between the last two polls."""
        return any(ord(key) in self._released_keys for key in keys)

    def command(self, coverage: Coverage) -> tuple[float, float, float]:
        """Return the heading, speed and facing that the keys request, within `coverage`."""
        heading = self._read_heading()
        if heading is None:
            return self._facing, coverage.slowest_speed, self._facing
        is_running = self._client.B3G_SHIFT in self.held_keys
        speed = RUN_SPEED_FRACTION * coverage.top_speed if is_running else coverage.cruising_speed
        is_strafing = ord("f") in self.held_keys
        if is_strafing:
            return heading, coverage.get_speed_toward(heading - self._facing, speed), self._facing
        self._facing = heading
        return heading, speed, heading

    def _read_heading(self) -> float | None:
        """Return the world heading of the movement keys, which are relative to the camera."""
        leftward = self._is_held("a", "LEFT") - self._is_held("d", "RIGHT")
        forward = self._is_held("w", "UP") - self._is_held("s", "DOWN")
        if not leftward and not forward:
            return None
        camera_yaw = self._client.get_window_camera().yaw
        return math.atan2(leftward, forward) + math.radians(camera_yaw - CAMERA_YAW_BEHIND)

    def _is_held(self, letter: str, arrow: str) -> bool:
        arrow_key = getattr(self._client, f"B3G_{arrow}_ARROW")
        return ord(letter) in self.held_keys or arrow_key in self.held_keys

    def click(self) -> Array | None:
        """Return the x and z of the ground under a new left click, if there is one."""
        client = self._client
        for event_type, column, row, button, flags in client.getMouseEvents():
            is_left_button = event_type == _MOUSE_BUTTON_EVENT and button == _LEFT_BUTTON
            is_orbiting = client.B3G_CONTROL in self.held_keys
            if is_left_button and flags & client.KEY_WAS_TRIGGERED and not is_orbiting:
                return self._pick_ground(column, row)
        return None

    def _pick_ground(self, column: float, row: float) -> Array | None:
        """Return the x and z where a pixel's ray meets the ground, testing descending heights."""
        window = self._client.get_window_camera()
        camera = compose_camera(window.view, window.projection)
        x = np.array(2 * column / window.width - 1)
        y = np.array(1 - 2 * row / window.height)
        origin = self._scene.origin
        props = self._scene.props
        heights = np.arange(
            origin[1] + MAX_CLICK_HEIGHT, props.floor_height - CLICK_HEIGHT_STEP, -CLICK_HEIGHT_STEP
        )
        offsets, depths = cast_rays_to_floor(camera, x, y, heights - origin[1])
        points = np.insert(offsets + origin[::2], 1, heights, axis=1)
        ground_heights = props.ground.query_heights(points + UP * MAX_CLICK_HEIGHT)
        is_hit = (depths < 1) & (ground_heights >= heights - CLICK_TOLERANCE)
        return points[is_hit][0, ::2] if is_hit.any() else None


def _to_lower_case(key: int) -> int:
    """Return a letter's key code in lower case. With Shift held it may arrive as a capital."""
    return ord(chr(key).lower()) if ord("A") <= key <= ord("Z") else key
