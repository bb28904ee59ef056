"""The timed style and action requests of a joystick script."""

from collections.abc import Mapping

import numpy as np
import torch
from torch import Tensor

from mocap.errors import require
from mocap.geometry.rotations import Array
from mocap.motion import FPS
from motionvae.character.actions import ActionState
from motionvae.character.character import Character
from motionvae.character.skills import StyleChoice, request_action, request_style
from motionvae.character.state import State

from ...core import keywords


class RequestSchedule:
    """Style changes and actions, each keyed by the time in seconds at which it is requested."""

    def __init__(
        self,
        character: Character,
        styles: Mapping[float, StyleChoice],
        actions: Mapping[float, str],
    ) -> None:
        self.character = character
        self.styles = styles
        self.actions = actions
        skills = character.skills
        new_tensor = character.centre.new_tensor
        styles_by_frame = dict(_sort_by_frame("styles", styles))
        actions_by_frame = _assign_distinct_frames(_sort_by_frame("actions", actions))

        weights = [
            character.initial_style,
            *map(skills.get_style_weights, styles_by_frame.values()),
        ]
        self.style_frames = new_tensor(list(styles_by_frame)).long()
        self.style_weights = new_tensor(weights)  # row 0 applies before the first change
        self.top_speed = max(skills.blend_coverage(row).top_speed for row in weights)

        self.action_frames = new_tensor(list(actions_by_frame)).long()
        self.action_numbers = new_tensor(
            [skills.get_action_number(name) for name in actions_by_frame.values()]
        )

    def apply_requests(self, body: State, frame: Tensor) -> State:
        """Return `body` with the requests that are due at each character's (B,) `frame`."""
        if self.styles:
            body = request_style(body, self.get_style_weights(frame))
        if self.actions:
            numbers = ((frame[:, None] == self.action_frames) * self.action_numbers).sum(1)
            ActionState.from_state(body).check_capacity(numbers)
            body = request_action(body, numbers)
        return body

    def get_style_weights(self, frame: Tensor) -> Tensor:
        """Return the (B, styles) weights that are requested at the (B,) `frame`."""
        rows = torch.searchsorted(self.style_frames, frame.contiguous(), right=True)
        return self.style_weights[rows]

    def retime(self, clock: Array) -> RequestSchedule:
        """Return the schedule in the character's time, which `clock` gives for each user frame."""
        styles = _retime_requests(self.styles, clock)
        return RequestSchedule(self.character, styles, _retime_requests(self.actions, clock))


def _retime_requests[Request](
    requests: Mapping[float, Request], clock: Array
) -> dict[float, Request]:
    """Map the times of `requests` through `clock`, and drop those after its end."""
    in_range = {time: request for time, request in requests.items() if time * FPS < len(clock)}
    frames = np.interp(np.multiply(list(in_range), FPS), np.arange(len(clock)), clock)
    return dict(zip(frames / FPS, in_range.values(), strict=True))


def _sort_by_frame[Request](
    name: str, requests: Mapping[float, Request]
) -> list[tuple[int, Request]]:
    """Validate the keyword `name`, and return its `requests` with their frames, in order."""
    require(
        isinstance(requests, Mapping),
        f"{name} must be a dict from seconds to names, not {requests!r}",
    )
    by_time = {
        keywords.parse_number(f"a time in {name}", time, 0): request
        for time, request in requests.items()
    }
    return [(round(time * FPS), by_time[time]) for time in sorted(by_time)]


def _assign_distinct_frames(actions: list[tuple[int, str]]) -> dict[int, str]:
    """Delay each of the sorted `actions` that shares a frame with the one before it."""
    assigned: dict[int, str] = {}
    previous_frame = -1
    for frame, name in actions:
        previous_frame = max(frame, previous_frame + 1)
        assigned[previous_frame] = name
    return assigned
