"""Trials of a style: whether it is recognisable, obeys commands, and is entered smoothly."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from mocap.analysis import gait
from mocap.analysis.motion_metrics import Metrics, compute_root_relative_poses
from mocap.dataset import Dataset, Span
from mocap.geometry.rotations import Array
from mocap.motion import FPS, Motion
from mocap.rigging.rig import Rig
from mocap.tags import PLAIN
from motionvae.character.character import Character
from motionvae.character.styles import Style

from ..core.rollouts import Evaluator
from ..tasks.joystick import Joystick
from ..training.skills import read_training_motions, select_validation_spans
from .locomotion_trials import (
    LEAD_IN_FRAMES,
    PHASE_STEP_FRAMES,
    LocomotionBenchmark,
    compute_envelope_metrics,
)

RANDOM_WALK_COUNT = 12  # characters under random commands
RANDOM_WALK_FRAMES = 15 * FPS
QUERY_STRIDE = 8  # frames between the windows that are classified
REFERENCE_STRIDE = 2  # frames between the windows that they are compared with
TRANSITION_TRIAL_COUNT = 6
TRANSITION_FRAMES = FPS  # allowed for a change of style
POST_TRANSITION_FRAMES = 3 * FPS  # over which the new posture is averaged
SETTLED_FRACTION = 0.9  # of the change in posture, at which a transition is complete


class StyleClassifier:
    """A nearest-neighbour classifier of half-second windows, given each style's mocap by name."""

    def __init__(self, rig: Rig, mocap: dict[str, Sequence[Motion]]) -> None:
        self.rig = rig
        self.windows: dict[str, Array] = {}
        for name, motions in mocap.items():
            windows = collect_windows(rig, motions, REFERENCE_STRIDE)
            if len(windows):
                self.windows[name] = windows

    def compute_recall(
        self, name: str, motions: Sequence[Motion], with_path: bool = False
    ) -> float | None:
        """Return the percent of the windows of `motions` that are classified as the style `name`.

        `with_path` compares the root's travel too, so the result also depends on whether the actor
        ever moved in that direction at that speed.
        """
        queries = collect_windows(self.rig, motions, QUERY_STRIDE)
        if name not in self.windows or not len(queries):
            return None
        if not with_path:
            queries = _remove_root_travel(queries)
        distances = [
            gait.compute_window_distances(
                queries, windows if with_path else _remove_root_travel(windows)
            )
            for windows in self.windows.values()
        ]
        return float(100 * np.mean(np.argmin(distances, 0) == list(self.windows).index(name)))


def collect_windows(rig: Rig, motions: Sequence[Motion], stride: int) -> Array:
    """Return the half-second windows of all `motions`, `stride` frames apart."""
    windows = [
        gait.extract_windows(rig, motion, stride)
        for motion in motions
        if len(motion) >= gait.WINDOW_FRAMES
    ]
    return np.concatenate(windows) if windows else np.zeros(0)


def _remove_root_travel(windows: Array) -> Array:
    """Subtract the horizontal position of the hips, which are the first joint."""
    return windows - windows[:, :, :1] * np.array([1, 0, 1], "f4")


class StyleReference:
    """The training and held-out clips of each style in a data set, and a classifier from each."""

    def __init__(
        self, character: Character, dataset: Dataset, plain_motions: Sequence[Motion]
    ) -> None:
        self.training_motions: dict[str, Sequence[Motion]] = {PLAIN.kind: plain_motions}
        held_out_spans: dict[str, list[Span]] = {PLAIN.kind: []}
        if dataset.compute_digest() == character.metadata["data"]:
            held_out_spans[PLAIN.kind] = [
                (start, stop) for start, stop in character.metadata["held_out"]
            ]
        for tag, spans in dataset.get_tagged_spans().items():
            if tag.kind == "style":
                self.training_motions[tag.name] = read_training_motions(dataset, spans)
                held_out_spans[tag.name] = select_validation_spans(spans)
        self.held_out_motions: dict[str, Sequence[Motion]] = {
            name: [motion for motion, _ in dataset.read_spans(spans)]
            for name, spans in held_out_spans.items()
        }
        # A style that is too short to have held-out clips must still be one of the classes.
        class_motions = {
            name: self.held_out_motions[name] or motions
            for name, motions in self.training_motions.items()
        }
        self.held_out_classifier = StyleClassifier(character.rig, class_motions)
        self.training_classifier = StyleClassifier(character.rig, self.training_motions)


class StyleTrials:
    """The trials of one style of the evaluator's character."""

    def __init__(self, evaluator: Evaluator, style: Style) -> None:
        self.style = style
        self.plain_character = evaluator.character
        self.rig = evaluator.character.rig
        styled_character = self.plain_character.with_style({style.name: 1})
        self.evaluator = replace(evaluator, character=styled_character)
        self.benchmark = LocomotionBenchmark(self.evaluator)

    def compute_metrics(self, reference: StyleReference | None) -> tuple[Metrics, Metrics]:
        """Return the character's metrics, and the mocap's. Recognition needs `reference`."""
        name = self.style.name
        task = Joystick(self.evaluator.character)
        rollout = self.evaluator.collect_rollout(task, RANDOM_WALK_COUNT, RANDOM_WALK_FRAMES)
        gait_statistics = self.style.metadata["gait"]
        generated: Metrics = {"top_speed": self.style.coverage.top_speed}
        mocap: Metrics = {
            "acceleration": gait_statistics["acceleration"],
            "yaw_rate": np.degrees(gait_statistics["yaw_rate"]),
        }
        if reference and (held_out := reference.held_out_motions.get(name)):
            for key, with_path in (("recognised", False), ("recognised_with_path", True)):
                generated[key] = reference.held_out_classifier.compute_recall(
                    name, rollout.motions, with_path
                )
                mocap[key] = reference.training_classifier.compute_recall(name, held_out, with_path)
        generated |= self.measure_transition()
        generated |= compute_envelope_metrics(rollout)
        generated |= rollout.compute_foot_metrics()
        generated |= self.benchmark.compute_response_metrics()
        return generated, mocap

    def measure_transition(self) -> Metrics:
        """Return the duration and the relative peak acceleration of a change from the plain style.

        The posture is the mean pose over the trials, in which their strides average out.
        """
        motions = self._generate_transitions()
        poses = np.array([compute_root_relative_poses(self.rig, motion) for motion in motions])
        postures = poses.mean(0).reshape(poses.shape[1], -1)
        initial_posture = postures[:LEAD_IN_FRAMES].mean(0)
        change = postures[-POST_TRANSITION_FRAMES:].mean(0) - initial_posture
        progress = (postures[LEAD_IN_FRAMES:] - initial_posture) @ change / np.square(change).sum()
        accelerations = np.linalg.norm(np.diff(poses, 2, axis=1), axis=-1).max((0, 2))
        in_transition = np.zeros(len(accelerations), bool)
        in_transition[LEAD_IN_FRAMES - 1 : LEAD_IN_FRAMES + TRANSITION_FRAMES] = True
        peak_ratio = accelerations[in_transition].max() / accelerations[~in_transition].max()
        return {
            "change_time": float(np.argmax(progress > SETTLED_FRACTION) / FPS),
            "change_jolt": float(peak_ratio),
        }

    def _generate_transitions(self) -> list[Motion]:
        """Generate walks that leave the plain style at frame LEAD_IN_FRAMES, each in its phase."""
        speed = min(
            self.plain_character.coverage.cruising_speed, self.style.coverage.cruising_speed
        )
        change_frame = 2 * LEAD_IN_FRAMES
        frame_count = change_frame + TRANSITION_FRAMES + POST_TRANSITION_FRAMES
        start_frames = PHASE_STEP_FRAMES * np.arange(TRANSITION_TRIAL_COUNT)
        commands = np.zeros((frame_count, TRANSITION_TRIAL_COUNT, 3))
        commands[..., 1] = np.where(np.arange(frame_count)[:, None] >= start_frames, speed, 0)
        task = Joystick(
            self.plain_character, commands, styles={change_frame / FPS: {self.style.name: 1}}
        )
        rollout = self.evaluator.collect_rollout(
            task, TRANSITION_TRIAL_COUNT, frame_count, standing=True
        )
        return [
            rollout.get_motion(index)[LEAD_IN_FRAMES:] for index in range(TRANSITION_TRIAL_COUNT)
        ]
