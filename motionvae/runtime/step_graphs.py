"""The traced steps that drivers run. Drivers of one character and rig share them."""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import torch
from onnxruntime import InferenceSession

from mocap.io.source_snapshot import read_file_status
from mocap.rig_file import RigFile
from motionvae.character.character import Character
from motionvae.character.io.manifest import BUNDLED_DIRECTORY
from motionvae.runtime.graph_variant import GraphVariant
from motionvae.runtime.session_cache import SessionCache
from motionvae.runtime.step import ADVANCE_OUTPUT_NAMES, INPUT_NAMES, Step
from motionvae.runtime.tracing import Function, trace_to_onnx
from motionvae.storage.tensor_files import hash_arrays, hash_weights

MAX_SHARED_GRAPHS = 8  # pairs of a character and a rig that stay in memory; the oldest is evicted
_SHARED_GRAPHS: dict[Hashable, StepGraphs] = {}


class StepGraphs:
    """A `Step`, and the ONNX Runtime sessions of its variants, which are traced on demand."""

    def __init__(self, step: Step) -> None:
        self.step = step
        self.decoder_digest = hash_weights(step.flat_character)
        content_key = _describe_character(step.flat_character)
        if step.avatar:
            content_key += _describe_avatar(step.avatar)
        self._sessions = SessionCache(content_key)

    @staticmethod
    def get_shared(
        character: Character | str | Path | None,
        rig: str | Path | None,
        bone_map: str | Path | None,
    ) -> StepGraphs:
        """Return the graphs of these sources, which are rebuilt if a file or a weight changed."""
        key = tuple(map(_identify_source, (character or BUNDLED_DIRECTORY, rig, bone_map)))
        if key not in _SHARED_GRAPHS:
            if not isinstance(character, Character):
                character = Character.load(character)
            avatar = RigFile.read(rig, bone_map) if rig else None
            _SHARED_GRAPHS[key] = StepGraphs(Step(character, avatar))
            for evicted_key in list(_SHARED_GRAPHS)[:-MAX_SHARED_GRAPHS]:
                del _SHARED_GRAPHS[evicted_key]
        return _SHARED_GRAPHS[key]

    def get_step_session(self, variant: GraphVariant) -> InferenceSession:
        """Return the session that advances one frame, as calling the `Step` does."""
        output_names = list(ADVANCE_OUTPUT_NAMES)
        if variant.include_pose:
            output_names += self.step.pose_output_names
        return self._get_session(self.step, variant, INPUT_NAMES, output_names)

    def get_pose_session(self, variant: GraphVariant) -> InferenceSession:
        """Return the session of `Step.compute_pose`, whose inputs are the state and the root."""
        return self._get_session(
            self.step.compute_pose, variant, INPUT_NAMES[:2], self.step.pose_output_names
        )

    def _get_session(
        self,
        function: Function,
        variant: GraphVariant,
        input_names: Sequence[str],
        output_names: Sequence[str],
    ) -> InferenceSession:
        variant = self._normalize_variant(variant)

        def trace_variant() -> bytes:
            root = torch.zeros(variant.example_batch_size, 3)
            example = (self.step.create_state(len(root)), root, torch.ones_like(root))
            return trace_to_onnx(
                partial(function, variant=variant),
                example[: len(input_names)],
                input_names,
                output_names,
                variant.batched,
            )

        return self._sessions.get_session((variant, *output_names), trace_variant)

    def _normalize_variant(self, variant: GraphVariant) -> GraphVariant:
        """Map the variants that give one graph for this step to one value, to trace it once."""
        has_skills = bool(self.step.character.styles or self.step.character.actions)
        return replace(
            variant,
            use_skills=variant.use_skills and has_skills,
            use_terrain=self.step.uses_terrain(variant),
        )


def _identify_source(source: Character | str | Path | None) -> Hashable:
    """Return a key that changes when the character, or the file or directory at a path, does."""
    if isinstance(source, Character):
        return _describe_character(source)
    if source is None:
        return None
    path = Path(source).resolve()
    files = [path, *path.glob("*.json"), *path.glob("*/*.safetensors")]
    return path, *((file, read_file_status(file)) for file in files if file.exists())


def _describe_avatar(avatar: RigFile) -> str:
    """Return all of an avatar that decides its step, as it was read: its file may have changed."""
    description: list[object] = [avatar.rig.to_json(), avatar.rig.feet]
    if document := avatar.document:
        nodes = sorted(document.bind_pose)
        description += [
            document.gltf.json,
            hash_arrays(*(document.bind_pose[node] for node in nodes)),
        ]
    return ascii(description)


def _describe_character(character: Character) -> str:
    """Return all of a character that decides its step."""
    styles = character.skills.styles
    actions = character.skills.actions
    description: list[object] = [
        character.compute_fingerprint(),
        character.recipe,
        character.coverage,
        character.rig.to_json(),
    ]
    description += [(style.name, style.coverage) for style in styles]
    description += [(action.name, action.lengths, action.mirrored) for action in actions]
    description += map(hash_weights, [*character.controllers.values(), *styles, *actions])
    return ascii(description)
