"""The keys for styles and actions, and the text on the screen."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from mocap.geometry.rotations import Array, to_quaternions
from mocap.rigging.mannequin import Colour, Part
from mocap.tags import PLAIN
from motionvae.character.character import Character
from motionvae.character.state import State

from .bullet import HIDDEN_POSITION, BulletClient
from .prop_meshes import build_polygons

KEY_HELP = "Space: pause   N: step one frame   R: reset   Ctrl+drag, wheel: camera   Q or Esc: quit"
STYLE_KEYS = "0123456789"
ACTION_KEYS = "zxcvbmghjkl"
STYLE_CYCLING_KEYS = {",": -1, ".": 1}  # these also reach the styles that have no key
MIN_ACTIVE_STYLE_WEIGHT = 1e-3  # a smaller weight is rounding

TEXT_COLOUR = (0.1, 0.12, 0.18)
ACTIVE_TEXT_COLOUR = (0.85, 0.2, 0.1)
REFERENCE_HEIGHT = 720  # pixels of the image that the next four sizes are for
FONT_SIZE = 22  # pixels
HELP_FONT_SIZE = 17  # pixels
LINE_HEIGHT = 27  # pixels
MARGIN = 16  # pixels
CAPTION_SCALE = 2  # a recording is small, so its caption is larger in proportion
TEXT_DISTANCE = 0.05  # m in front of the camera, where nothing hides it and its shadow is tiny
SPEED_SMOOTHING = 0.15  # weight of the newest frame in the displayed speed, so that it is readable


class KeyBinding(NamedTuple):
    """A style or an action, and the key that requests it."""

    key: str  # empty if there are too few keys
    kind: str  # "style" or "action"
    name: str

    def __str__(self) -> str:
        return f"{self.key.upper() or '-'}  {self.name}"


def list_key_bindings(character: Character) -> list[KeyBinding]:
    """Return a binding for each style of `character`, and then for each action."""
    styles = [PLAIN.kind, *character.styles] if character.styles else []
    groups = (("style", styles, STYLE_KEYS), ("action", character.actions, ACTION_KEYS))
    return [
        KeyBinding(keys[index : index + 1], kind, name)
        for kind, names, keys in groups
        for index, name in enumerate(names)
    ]


def find_active_bindings(character: Character, body: State) -> list[KeyBinding]:
    """Return the bindings of the first character's requested styles and its active action."""
    weights = body.style[0, 0].tolist()
    style_weights = dict(zip(character.styles, weights, strict=False))
    style_weights[PLAIN.kind] = 1 - sum(weights)
    (active_action,) = character.get_active_actions(body.select_rows(slice(1)))

    def is_active(binding: KeyBinding) -> bool:
        if binding.kind == "style":
            return style_weights[binding.name] > MIN_ACTIVE_STYLE_WEIGHT
        return binding.name == active_action

    return list(filter(is_active, list_key_bindings(character)))


def add_caption(image: Array, text: str) -> Array:
    """Return the (H, W, 3) `image` with `text` in its top left corner."""
    captioned = Image.fromarray(image)
    font = ImageFont.load_default(FONT_SIZE * len(image) / REFERENCE_HEIGHT * CAPTION_SCALE)
    colour = tuple(int(255 * channel) for channel in TEXT_COLOUR)
    ImageDraw.Draw(captioned).text((MARGIN, MARGIN / 2), text, colour, font)
    return np.array(captioned)


class _Label(NamedTuple):
    text: str
    top: float  # pixels below the top margin
    colour: Colour
    font_size: int


class Legend:
    """Text as meshes that follow the window's camera, since PyBullet's own text is very slow."""

    def __init__(self, client: BulletClient, bindings: Sequence[KeyBinding], key_help: str) -> None:
        self._client = client
        self._bindings = bindings
        self._help_lines = key_help.splitlines()
        self._bodies: dict[_Label, int] = {}  # creating one is slow, so all are cached
        self._visible_labels: list[_Label] = []
        self._speed = 0.0

    def draw(self, active_bindings: Sequence[KeyBinding], speed: float) -> None:
        """Show `speed` in m/s, the bindings with the active ones highlighted, and the key help."""
        self._speed += SPEED_SMOOTHING * (speed - self._speed)
        camera = self._client.get_window_camera()
        if not (camera.width and camera.height):
            return
        camera_to_world = np.linalg.inv(np.reshape(camera.view, (4, 4)).T)
        half_width = TEXT_DISTANCE / camera.projection[0]
        half_height = TEXT_DISTANCE / camera.projection[5]
        top_left = (camera_to_world @ [-half_width, half_height, -TEXT_DISTANCE, 1])[:3]
        orientation = to_quaternions(camera_to_world[None, :3, :3])[0]

        previous_labels = self._visible_labels
        self._visible_labels = list(self._iterate_labels(active_bindings))
        for label in {*previous_labels, *self._visible_labels}:
            if label not in self._bodies:
                self._bodies[label] = self._client.create_mesh_body(_build_label_mesh(label))
            position = top_left if label in self._visible_labels else HIDDEN_POSITION
            self._client.resetBasePositionAndOrientation(self._bodies[label], position, orientation)

    def _iterate_labels(self, active_bindings: Sequence[KeyBinding]) -> Iterator[_Label]:
        yield _Label(f"{self._speed:.1f} m/s", 0, TEXT_COLOUR, FONT_SIZE)
        for row, binding in enumerate(self._bindings, 1):
            # Half a line is left blank under the speed, and between the styles and the actions.
            blank_lines = 0.5 if binding.kind == self._bindings[0].kind else 1
            colour = ACTIVE_TEXT_COLOUR if binding in active_bindings else TEXT_COLOUR
            yield _Label(str(binding), (row + blank_lines) * LINE_HEIGHT, colour, FONT_SIZE)
        help_top = REFERENCE_HEIGHT - 2 * MARGIN - len(self._help_lines) * LINE_HEIGHT
        for row, text in enumerate(self._help_lines):
            yield _Label(text, help_top + row * LINE_HEIGHT, TEXT_COLOUR, HELP_FONT_SIZE)


def _build_label_mesh(label: _Label) -> Part:
    """Build a rectangle for each run of set pixels in a row, in metres from the view's top left."""
    font = ImageFont.load_default(label.font_size)
    bitmap = Image.new("1", (int(font.getlength(label.text, "1")) + 1, LINE_HEIGHT))
    ImageDraw.Draw(bitmap).text((0, 0), label.text, 1, font)
    rows, edges = np.nonzero(np.diff(np.array(bitmap), axis=1, prepend=False, append=False))
    left = edges[::2] + MARGIN
    right = edges[1::2] + MARGIN
    top = -rows[::2] - label.top - MARGIN
    corners = np.array([[left, top], [left, top - 1], [right, top - 1], [right, top]])
    corners = np.insert(corners.transpose(2, 0, 1), 2, 0, axis=2)
    return build_polygons(corners * (2 * TEXT_DISTANCE / REFERENCE_HEIGHT), label.colour)
