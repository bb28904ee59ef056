"""The fingerprint that ties controllers, styles and actions to the character they trained on."""

from dataclasses import asdict

from mocap.analysis.coverage import Coverage
from mocap.rigging.rig import Rig
from motionvae.character.metadata import Fingerprint
from motionvae.options import FootOptions
from motionvae.storage.tensor_files import hash_arrays


def compute_fingerprint(
    weights_hash: str, rig: Rig, coverage: Coverage, foot_options: FootOptions
) -> Fingerprint:
    """Return everything that determines how a character moves. The keys are stored."""
    toes = [leg.toe for leg in rig.legs]
    return {
        "decoder": weights_hash,
        "skeleton": hash_arrays(rig.skeleton.parents, rig.skeleton.offsets, rig.bone_frames, toes),
        "top_speed": coverage.top_speed,  # a command's speed is observed as a fraction of it
        "cruising_speed": coverage.cruising_speed,
        **asdict(foot_options),
    }
