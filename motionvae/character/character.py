"""The character: a decoder, root motion and foot locking, batched and differentiable.

In shapes, B is the batch size, T the number of frames, D the number of features in a pose, and C
the number of poses that the decoder is conditioned on.
"""

from collections.abc import Callable, Collection, Sequence
from copy import copy
from pathlib import Path

import torch
from torch import Tensor, nn

from mocap.analysis.coverage import Coverage
from mocap.credits import get_credits, merge_credits
from mocap.errors import require
from mocap.motion import FPS, Motion
from mocap.rigging.reference_pose import fit_reference_pose
from mocap.rigging.rig import Rig
from motionvae.character.actions import ACTION_STATE_SIZE, Action, ActionState
from motionvae.character.controller import Controller
from motionvae.character.features import VECTOR_MIRROR, FeatureLayout, extract_motion_features
from motionvae.character.fingerprint import compute_fingerprint
from motionvae.character.foot_lock import FootLock
from motionvae.character.graph_mode import is_graph_mode
from motionvae.character.idle_noise import start_clock
from motionvae.character.io.character_store import CharacterData, open_character, write_character
from motionvae.character.joystick import JoystickPolicy
from motionvae.character.kinematics import Kinematics, Pose
from motionvae.character.metadata import CharacterMetadata, Fingerprint, MocapMetadata
from motionvae.character.skills import STYLE_STAGE_COUNT, SkillLibrary, StyleChoice, request_style
from motionvae.character.state import State
from motionvae.character.styles import Style
from motionvae.character.terrain.adapter import TerrainAdapter
from motionvae.character.terrain.strategies import FlatTerrain, UnevenTerrain
from motionvae.draws import Draws, derive_seed
from motionvae.ground.scenes import SceneChoice, load_ground
from motionvae.ground.surface import Ground, ScaledGround
from motionvae.models import ACTION_SCALE, make_model
from motionvae.options import FootOptions, Recipe
from motionvae.storage.tensor_files import hash_weights

LOCK_OBSERVATION_SCALE = 30.0  # 1/m; a lock offset of a few centimetres is observed as about 1
POSE_CHUNK_FRAMES = 2048  # frames posed at once, which bounds the memory for a long motion
REFERENCE_POSE_STRIDE = 4  # a missing reference pose is fitted to every fourth start pose

Policy = Callable[[State], Tensor]  # chooses the action for `Character.step`


class Character(nn.Module):
    """A trained motion model on a rig, with its controllers, styles and actions.

    It holds no per-frame state: its methods take a `State` and return the next.
    """

    centre: Tensor  # (D,) features = centre + scale * normalised
    scale: Tensor  # (D,)
    lowest: Tensor  # (D,) bounds on a normalised pose, which keep any rollout finite
    highest: Tensor  # (D,)
    starts: Tensor  # (N, C * D) decoded histories to start from, in order of increasing movement

    def __init__(
        self, rig: Rig, recipe: Recipe, coverage: Coverage, feet: FootOptions | None = None
    ) -> None:
        super().__init__()
        self.rig = rig
        self.recipe = recipe
        self.coverage = coverage
        self.layout = FeatureLayout(rig, recipe.channels)
        self.model = make_model(self.layout.mirror, recipe)
        self.foot_lock = FootLock(feet or FootOptions(), rig.size)
        self.kinematics = Kinematics(rig)
        for name in ("centre", "scale", "lowest", "highest"):
            self.register_buffer(name, torch.ones(self.layout.size))
        self.register_buffer("starts", torch.zeros(1, len(self.model.history)))
        lock_mirror = VECTOR_MIRROR.repeat_blocks(self.layout.mirrored_legs)
        self.body_mirror = self.model.history + lock_mirror  # mirrors the result of `observe`
        self.controllers: dict[str, Controller] = {}
        self.metadata: CharacterMetadata = {}
        self.terrain = FlatTerrain()
        self.set_skills()

    # Storage

    @staticmethod
    def load(folder: str | Path | None = None, device: str = "cpu") -> Character:
        """Load the character in the directory `folder`, or the bundled one, onto `device`."""
        with open_character(folder) as data:
            character = Character._from_data(data)
        return character.requires_grad_(False).eval().move_to_device(device)

    def save(
        self, folder: str | Path, *, overwrite: bool = False, remade: Collection[Path] = ()
    ) -> None:
        """Write the character, with its controllers, styles and actions, to the directory `folder`.

        A character there with another fingerprint is replaced only with `overwrite`. If it has
        controllers, styles or actions other than the files in `remade`, a copy of it is kept.
        With the same fingerprint, only `overwrite` replaces its controllers, styles and actions.
        """
        write_character(Path(folder), self._to_data(), overwrite, remade)

    @staticmethod
    def _from_data(data: CharacterData) -> Character:
        character = Character(data.rig, data.recipe, data.coverage, data.foot_options)
        character.starts = data.weights["starts"].view(-1, character.starts.shape[1])
        character.load_state_dict(data.weights)
        if data.rig.reference is None:  # format version 1 stored none
            standing = character.create_state(character.starts[::REFERENCE_POSE_STRIDE])
            character.rig = fit_reference_pose(data.rig, character.to_motion(standing))
        character.metadata = data.metadata
        character.controllers = data.controllers
        character.set_skills(data.styles, data.actions)
        return character

    def _to_data(self) -> CharacterData:
        return CharacterData(
            rig=self.rig,
            recipe=self.recipe,
            coverage=self.coverage,
            foot_options=self.foot_lock.options,
            metadata=self.metadata,
            weights=self.state_dict(),
            controllers=self.controllers,
            styles=self.skills.styles,
            actions=self.skills.actions,
        )

    def compute_fingerprint(self) -> Fingerprint:
        """Return all that determines how it moves. A controller runs only if that is unchanged."""
        return compute_fingerprint(
            hash_weights(self), self.rig, self.coverage, self.foot_lock.options
        )

    # Properties

    @property
    def device(self) -> torch.device:
        """Return the device of its weights."""
        return self.centre.device

    @property
    def styles(self) -> list[str]:
        """Return the names of its styles, other than the plain one."""
        return self.skills.style_names

    @property
    def actions(self) -> list[str]:
        """Return the names of its actions."""
        return self.skills.action_names

    @property
    def credit(self) -> str:
        """Return the credit line for the mocap of the character, its styles and its actions."""
        records: list[MocapMetadata] = [
            self.metadata,
            *(style.metadata for style in self.skills.styles),
            *(action.metadata for action in self.skills.actions),
        ]
        return str(merge_credits(*(get_credits(dict(record)) for record in records))["credit"])

    @property
    def ground(self) -> Ground | None:
        """Return the ground of its scene, or None on a level floor."""
        return self.terrain.ground

    @property
    def initial_coverage(self) -> Coverage:
        """Return the speeds of the style that it starts in."""
        if any(self.initial_style):
            return self.skills.blend_coverage(self.initial_style)
        return self.coverage

    @property
    def joystick(self) -> JoystickPolicy:
        """Return the policy that follows joystick commands, with the current controller."""
        controller = self.controllers.get("joystick")
        return JoystickPolicy(controller, self.skills, self.coverage, len(self.body_mirror))

    # Configuration

    def move_to_device(self, device: torch.device | str) -> Character:
        """Move the character, its controllers and its skills to `device`, in place."""
        for module in (self, *self.controllers.values()):
            module.to(device)
        styles = [style.to(device) for style in self.skills.styles]
        actions = [action.to(device) for action in self.skills.actions]
        self.set_skills(styles, actions, self.initial_style)
        return self

    def set_skills(
        self,
        styles: Sequence[Style] = (),
        actions: Sequence[Action] = (),
        initial_style: Sequence[float] = (),
    ) -> None:
        """Replace its styles and actions.

        `initial_style` has the weight of each style in a new state. The default is the plain style.
        """
        self.skills = SkillLibrary(
            self.layout, self.coverage, self.centre, self.scale, styles, actions
        )
        self.initial_style = list(initial_style or self.skills.get_style_weights(None))

    def with_style(self, style: StyleChoice) -> Character:
        """Return the same character, sharing its weights, that starts in `style`."""
        character = copy(self)
        character.initial_style = self.skills.get_style_weights(style)
        return character

    def with_terrain(self, scene: SceneChoice | None, shown: Rig | None = None) -> Character:
        """Return the same character, sharing its weights, in `scene`. None changes nothing.

        If `shown` is the rig that will display it, steps are planned for that rig's size and feet.
        """
        if scene is None:
            return self
        ground = load_ground(scene)
        scale = shown.leg_length / self.rig.leg_length if shown else 1
        if scale != 1:
            ground = ScaledGround(ground, scale)
        character = copy(self)
        character.terrain = UnevenTerrain(ground, TerrainAdapter(self.rig, shown).to(self.device))
        return character

    def with_flat_terrain(self) -> Character:
        """Return the same character, sharing its weights, on a level floor."""
        character = copy(self)
        character.terrain = FlatTerrain()
        return character

    # Initial states

    def start(self, count: int = 1, draws: Draws | None = None, seed: int = 0) -> State:
        """Return `count` characters at the origin with heading 0.

        They stand, or take random poses from `draws`. Each has its own idle noise, which `draws`
        or else `seed` determines.
        """
        if draws is None:
            noise_seeds = torch.arange(count, device=self.device) + derive_seed(seed)
            start_indices = torch.zeros_like(noise_seeds)
        else:
            start_indices = draws.below(len(self.starts), count)
            noise_seeds = start_indices
        history = self.starts[start_indices]
        if any(self.initial_style):
            posture = history.new_tensor(self.initial_style) @ self.skills.style_bank.postures
            history = history + posture.repeat(self.recipe.condition_frames)
        return self.create_state(history)._replace(clock=start_clock(noise_seeds))

    def start_from(self, motion: Motion, frame: int = -1) -> State:
        """Return one character in the pose at `frame` of `motion`, which must be on its rig."""
        frame_count = len(motion)
        require(
            -frame_count <= frame < frame_count,
            f"frame must be from {-frame_count} to {frame_count - 1}, got {frame}",
        )
        frames = (frame % frame_count - torch.arange(self.recipe.condition_frames)).clamp(min=0)
        return self.create_state(self.extract_normalized_features(motion)[frames].view(1, -1))

    def create_state(self, history: Tensor) -> State:
        """Return characters with the (B, C * D) `history`, at the origin with no toe locked."""
        count = len(history)
        features = self.denormalize_features(history)
        slices = self.layout.slices
        toes = features[:, slices["toes"]].unflatten(1, (-1, 3))
        height = features[:, slices["height"]].squeeze(1)
        velocity = features[:, slices["travel"]] * FPS
        return State(
            position=history.new_zeros(count, 2),
            heading=torch.zeros_like(height),
            history=history,
            height=height,
            velocity=velocity,
            acceleration=torch.zeros_like(velocity),
            toes=toes,
            toe_steps=torch.zeros_like(toes),
            lock=torch.zeros_like(toes),
            contacts=features[:, slices["contacts"]].clamp(0, 1),
            clock=torch.zeros_like(height),
            style=history.new_tensor(self.initial_style).repeat(count, STYLE_STAGE_COUNT, 1),
            action=history.new_zeros(count, ACTION_STATE_SIZE),
            footing=self.terrain.create_state(history),
        )

    # Styles and actions

    def request_skills(
        self, state: State, style: StyleChoice = None, action: str | None = None
    ) -> State:
        """Request a `style` or an `action` for every character in `state`. None changes nothing."""
        if style is not None:
            weights = state.style.new_tensor([self.skills.get_style_weights(style)])
            state = request_style(state, weights)
        if action is not None:
            numbers = state.action.new_tensor([self.skills.get_action_number(action)])
            state = state._replace(action=ActionState.from_state(state).request(numbers).pack())
        return state

    def get_active_actions(self, state: State) -> list[str | None]:
        """Return the name of each character's running action, or else its next, or else None."""
        names: list[str | None] = [None, *self.actions]
        numbers = ActionState.from_state(state).active_number.tolist()
        return [names[int(number)] for number in numbers]

    # Stepping

    def advance(self, state: State, policy: Policy) -> State:
        """Run one frame: query the ground, ask `policy` for an action, and step.

        Every interface moves a character through this. Styles and actions are requested before it.
        """
        if not is_graph_mode():
            state = self.terrain.query_ground(state)
        return self.step(state, policy(state))

    def drive(self, state: State, command: Tensor) -> State:
        """Run one frame under (B, 3) joystick commands of heading, speed and facing."""
        return self.advance(state, lambda queried: self.steer(queried, command))

    def step(self, state: State, action: Tensor) -> State:
        """Decode one frame, blend in any running action, lock the feet and adapt to the terrain.

        `action` is (B, latent) in [-1, 1], and the latent is `ACTION_SCALE` times that. In a
        style, `steer` appends D columns of correction to the pose.
        """
        state, pose = self.decode_next_pose(state, action)
        action_weight: Tensor | None = None
        if self.skills.uses_actions(state):
            state, pose, action_weight = self.skills.apply_action(state, pose)
        root_features = self.denormalize_features(pose, self.layout.slices["contacts"].stop)
        history = self.append_history(state.history, pose)
        next_state = self.foot_lock(state, history, root_features, action_weight)
        return self.terrain.adapt_step(state, next_state, self.compute_bones)

    def decode_next_pose(self, state: State, action: Tensor) -> tuple[State, Tensor]:
        """Return `state` with its style weights advanced, and the next (B, D) normalised pose."""
        pose_size = self.layout.size
        correction: Tensor | None = None
        if action.shape[1] != self.recipe.latent:
            action, correction = action.split([self.recipe.latent, pose_size], 1)
        history = self.skills.remove_posture(state)
        pose = self.model.decode(action * ACTION_SCALE, history)
        if pose.shape[1] != pose_size:  # the decoder also predicts later frames
            pose = pose[:, :pose_size]
        pose = pose.clamp(self.lowest, self.highest)
        if self.skills.uses_styles(state):
            state, pose = self.skills.apply_style(state, pose, history[:, :pose_size], correction)
        return state, pose

    def append_history(self, history: Tensor, pose: Tensor) -> Tensor:
        """Return the (B, C * D) `history` with the (B, D) `pose` added and the oldest removed."""
        if self.recipe.condition_frames == 1:
            return pose
        return torch.cat([pose, history[:, : -self.layout.size]], 1)

    # Control

    def observe(self, state: State) -> Tensor:
        """Return the body's observation: its history without posture, and its lock offsets."""
        history = self.skills.remove_posture(state)
        return torch.cat([history, state.lock.flatten(1) * LOCK_OBSERVATION_SCALE], 1)

    def observe_with_command(self, state: State, command: Tensor) -> Tensor:
        """Return all that the joystick controller observes, for (B, 3) commands."""
        return torch.cat([self.joystick.observe_command(state, command), self.observe(state)], 1)

    def steer(self, state: State, command: Tensor) -> Tensor:
        """Return the joystick controller's action for (B, 3) commands of heading, speed, facing."""
        if self.skills.uses_actions(state):
            command = self.skills.apply_entry_speed(state, command)
        command = self.terrain.limit_command(state, command)
        return self.joystick.compute_action(state, self.observe_with_command(state, command))

    # Poses

    def pose(self, state: State, locked: bool = True) -> Pose:
        """Return the final pose of `state`, or with `locked=False` the pose before foot locking."""
        flat_pose = self.compute_flat_pose(state, locked and not self.terrain.solves_leg_ik)
        return self.terrain.place_pose(flat_pose, state, self.kinematics.parents)

    def compute_flat_pose(self, state: State, locked: bool = True) -> Pose:
        """Return the pose of `state` on a level floor, with leg IK if `locked`."""
        bones = self.compute_bones(state)
        if locked and self.foot_lock.options.locking:
            bones = self.kinematics.solve_leg_ik(bones, state)
        return self.kinematics(bones, state)

    def compute_bones(self, state: State) -> Tensor:
        """Return the (B, bones, 3, 3) bone frames of the newest pose in `state`."""
        features = self.denormalize_features(state.history)
        return self.kinematics.orthonormalize_bones(features[:, self.layout.slices["bones"]])

    @torch.no_grad()
    def to_motion(self, frames: State, locked: bool = True) -> Motion:
        """Convert a batch of states to the frames of one motion. `locked` is as for `pose`."""
        solve_leg_ik = locked and not self.terrain.solves_leg_ik
        poses = []
        for start in range(0, len(frames.heading), POSE_CHUNK_FRAMES):
            chunk = frames.select_rows(slice(start, start + POSE_CHUNK_FRAMES))
            poses.append(self.compute_flat_pose(chunk, solve_leg_ik))
        return self.terrain.place_motion(Pose.join(poses).to_motion(self.rig), frames, self.rig)

    # Features and latents

    def denormalize_features(self, history: Tensor, count: int | None = None) -> Tensor:
        """Return the first `count` features of the newest pose, in metres and radians."""
        count = count or self.layout.size
        return torch.addcmul(self.centre[:count], history[:, :count], self.scale[:count])

    def extract_normalized_features(self, motion: Motion) -> Tensor:
        """Return the (T, D) normalised poses of `motion`, which must be on its rig at 30 Hz."""
        features = extract_motion_features(self.layout, self.rig, motion)
        return (features.to(self.device) - self.centre) / self.scale

    @torch.no_grad()
    def encode(self, motion: Motion) -> Tensor:
        """Return the (T - 1, latent) latents that lead `start_from(motion, 0)` through `motion`.

        Each is conditioned on the frames decoded so far, so that errors do not accumulate.
        """
        poses = self.extract_normalized_features(motion)
        state = self.start_from(motion, 0)
        future_offsets = torch.arange(len(self.recipe.future_weights))
        latents = []
        for frame in range(1, len(poses)):
            target_frames = (frame + future_offsets).clamp(max=len(poses) - 1)
            latent = self.model.encode(state.history, poses[target_frames].view(1, -1))
            latents.append(latent)
            state = self.step(state, latent / ACTION_SCALE)
        return torch.cat(latents)

    @torch.no_grad()
    def decode(self, latents: Tensor, start: State | None = None) -> Motion:
        """Return a motion of `start` and then one frame for each of the (T, latent) `latents`."""
        require(
            latents.shape[1:] == (self.recipe.latent,),
            f"latents must be shaped (frames, {self.recipe.latent}), got {tuple(latents.shape)}",
        )
        require(latents.isfinite().all(), "latents must be finite, got NaN or infinity")
        states = [self.start() if start is None else start]
        for latent in latents:
            states.append(self.step(states[-1], latent[None] / ACTION_SCALE))
        return self.to_motion(State.join(states))
