"""The commands for each baked clip, and recording the character under all of them in one batch."""

from collections.abc import Iterator
from math import pi
from typing import Literal, NamedTuple

import torch
from torch import Tensor

from mocap.analysis.coverage import Coverage
from mocap.motion import FPS
from mocap.tags import PLAIN
from motionvae.character.actions import ActionState
from motionvae.character.character import Character
from motionvae.character.skills import request_action, request_style
from motionvae.character.state import State

WARM_UP_FRAMES = 3 * FPS  # under the first command, for the gait to settle
RECORDED_FRAMES = 10 * FPS  # after the warm-up, to choose a clip from
MAX_ACTION_FRAMES = 33 * FPS  # after the warm-up; recording goes on this long if an action runs
FOOTFALL_TIMEOUT_FRAMES = 3 * FPS  # after the warm-up; a take then switches without a footfall
MAX_WALK_SPEED = 1.4  # m/s for an adult
MAX_JOG_SPEED = 2.2  # m/s for an adult
# Each gait's limit as a fraction of the top speed, which keeps a slow style's three gaits distinct.
WALK_SPEED_FRACTION = 0.6
JOG_SPEED_FRACTION = 0.75
RUN_SPEED_FRACTION = 0.9
STRAFE_HEADINGS = {"backward": pi, "left": pi / 2, "right": -pi / 2}  # radians
TURN_ANGLES = {"left": pi / 2, "right": -pi / 2, "around": pi}  # radians
PLANTED_CONTACT = 0.5  # a foot with a higher contact value is planted
LIFTED_CONTACT = 0.2  # a foot must go below this contact value between two footfalls
_NOT_SWITCHED = -1  # in place of the switch frame of a take that is under its first command

ClipKind = Literal["idle", "loop", "start", "stop", "turn", "action"]


class Command(NamedTuple):
    """A joystick command, in radians and m/s. The default is to stand facing +Z."""

    heading: float = 0
    speed: float = 0
    facing: float = 0


class BakeTake(NamedTuple):
    """The script of one clip: the command `before`, and then `after` with any `action`.

    A moving character switches at a left footfall.
    """

    name: str
    kind: ClipKind
    style: str
    before: Command
    after: Command
    action: str | None = None

    @property
    def is_looping(self) -> bool:
        """Whether the clip is a cycle."""
        return self.kind in ("idle", "loop")


class Recording(NamedTuple):
    """What the character did in one take."""

    take: BakeTake
    frames: State  # one row for each frame
    switch_frame: int  # the last frame under `take.before`
    footfalls: list[int]  # frames in which the left foot lands, from `switch_frame` on


def list_takes(character: Character) -> list[BakeTake]:
    """Return the locomotion takes of every style, and then the takes of every action."""
    coverages: dict[str, Coverage] = {PLAIN.kind: character.coverage}
    coverages |= {style.name: style.coverage for style in character.skills.styles}
    takes: list[BakeTake] = []
    for style, coverage in coverages.items():
        takes += _iterate_locomotion_takes(style, coverage, character.rig.size)
    return [*takes, *_iterate_action_takes(character)]


def _choose_gait_speeds(coverage: Coverage, rig_size: float) -> dict[str, float]:
    """Return the speed in m/s of the walk, the jog and the run."""
    top_speed = coverage.top_speed
    speeds = {
        "walk": min(
            coverage.cruising_speed, MAX_WALK_SPEED * rig_size, WALK_SPEED_FRACTION * top_speed
        ),
        "jog": min(MAX_JOG_SPEED * rig_size, JOG_SPEED_FRACTION * top_speed),
        "run": RUN_SPEED_FRACTION * top_speed,
    }
    return {gait: max(speed, coverage.slowest_speed) for gait, speed in speeds.items()}


def _iterate_locomotion_takes(
    style: str, coverage: Coverage, rig_size: float
) -> Iterator[BakeTake]:
    def create_take(
        name: str, kind: ClipKind, before: Command, after: Command | None = None
    ) -> BakeTake:
        return BakeTake(f"{style}_{name}", kind, style, before, after or before)

    speeds = _choose_gait_speeds(coverage, rig_size)
    forward = {gait: Command(speed=speed) for gait, speed in speeds.items()}
    for gait, command in forward.items():
        yield create_take(f"{gait}_loop", "loop", command)
    for direction, heading in STRAFE_HEADINGS.items():
        if speed := coverage.get_speed_toward(heading, speeds["walk"]):
            yield create_take(f"{direction}_loop", "loop", Command(heading, speed))
    for direction, angle in TURN_ANGLES.items():
        turned = Command(angle, speeds["walk"], angle)
        yield create_take(f"turn_{direction}_walking", "turn", forward["walk"], turned)

    if coverage.slowest_speed:  # this style's mocap never stands
        return
    standing = Command()
    yield create_take("idle_loop", "idle", standing)
    for gait in ("walk", "run"):
        yield create_take(f"{gait}_start", "start", standing, forward[gait])
        yield create_take(f"{gait}_stop", "stop", forward[gait], standing)
    for direction, angle in TURN_ANGLES.items():
        yield create_take(f"turn_{direction}", "turn", standing, Command(angle, 0, angle))


def _iterate_action_takes(character: Character) -> Iterator[BakeTake]:
    speeds = _choose_gait_speeds(character.coverage, character.rig.size)
    speeds_by_suffix = {
        "": character.coverage.slowest_speed,
        "_walking": speeds["walk"],
        "_running": speeds["run"],
    }
    for action in character.actions:
        for suffix, speed in speeds_by_suffix.items():
            name = f"action_{action}{suffix}"
            command = Command(speed=speed)
            yield BakeTake(name, "action", PLAIN.kind, command, command, action)


class _FootfallDetector:
    """Detects, with hysteresis, the frames in which the left foot of each character lands."""

    def __init__(self, count: int) -> None:
        self._is_lifted = torch.zeros(count, dtype=torch.bool)
        self.landings = [torch.zeros(count, dtype=torch.bool)]  # (B,) for each frame

    def append_frame(self, state: State) -> None:
        contact = state.contacts[:, 0]
        self.landings.append(self._is_lifted & (contact > PLANTED_CONTACT))
        self._is_lifted = self._is_lifted | (contact < LIFTED_CONTACT)
        self._is_lifted &= contact <= PLANTED_CONTACT


@torch.inference_mode()
def record_takes(character: Character, takes: list[BakeTake], seed: int) -> list[Recording]:
    """Drive one row of a batch through each of `takes`. `seed` seeds the idle noise."""
    skills = character.skills
    before = torch.tensor([take.before for take in takes]).float()
    after = torch.tensor([take.after for take in takes]).float()
    action_numbers = torch.tensor(
        [skills.get_action_number(take.action) if take.action else 0.0 for take in takes]
    )
    style_weights = torch.tensor([skills.get_style_weights(take.style) for take in takes]).float()
    starts_standing = before[:, 1] == 0

    state = request_style(character.start(len(takes), seed=seed), style_weights)
    frames = [state]
    footfalls = _FootfallDetector(len(takes))
    switch_frames = torch.full((len(takes),), _NOT_SWITCHED)
    while _should_keep_recording(state, len(frames)):
        frame = len(frames) - 1
        is_timed_out = frame > WARM_UP_FRAMES + FOOTFALL_TIMEOUT_FRAMES
        can_switch = footfalls.landings[-1] | starts_standing | is_timed_out
        is_switching = can_switch & (switch_frames == _NOT_SWITCHED) & (frame >= WARM_UP_FRAMES)
        switch_frames = torch.where(is_switching, frame, switch_frames)
        state = request_action(state, action_numbers * is_switching)
        command = torch.where(switch_frames[:, None] == _NOT_SWITCHED, before, after)
        state = character.drive(state, command)
        frames.append(state)
        footfalls.append_frame(state)
    return _split_recordings(takes, frames, switch_frames.tolist(), torch.stack(footfalls.landings))


def _should_keep_recording(state: State, frame_count: int) -> bool:
    if frame_count < WARM_UP_FRAMES + RECORDED_FRAMES:
        return True
    has_active_action = bool(ActionState.from_state(state).active_number.any())
    return has_active_action and frame_count < WARM_UP_FRAMES + MAX_ACTION_FRAMES


def _split_recordings(
    takes: list[BakeTake], frames: list[State], switch_frames: list[int], landings: Tensor
) -> list[Recording]:
    """Return a recording for each row of the batch. `landings` is a (T, B) mask of footfalls."""
    fields = [torch.stack(field) for field in zip(*frames, strict=True)]
    recordings = []
    for row, (take, switch_frame) in enumerate(zip(takes, switch_frames, strict=True)):
        landing_frames = landings[:, row].nonzero()[:, 0].tolist()
        footfalls = [frame for frame in landing_frames if frame >= switch_frame]
        states = State(*(field[:, row] for field in fields))
        recordings.append(Recording(take, states, switch_frame, footfalls))
    return recordings
