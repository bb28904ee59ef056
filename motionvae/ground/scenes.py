"""Resolving a user's `scene` argument to a ground.

The mesh modules are imported on first use, because shapely and SciPy are slow to import.
"""

from collections.abc import Callable
from functools import cache
from pathlib import Path

from mocap.errors import require
from mocap.geometry.rotations import Array
from motionvae.ground.surface import Ground, HostGround

# A built-in name, a mesh's file, a ground, or a function from (N, 3) points to the heights below.
SceneChoice = str | Path | Ground | Callable[[Array], Array]


@cache
def _load_course() -> Ground:
    from motionvae.ground.course import build_course
    from motionvae.ground.mesh import MeshGround

    return MeshGround(build_course())


BUILT_IN_SCENES: dict[str, Callable[[], Ground]] = {"flat": Ground, "course": _load_course}


def load_ground(scene: SceneChoice) -> Ground:
    """Return the ground that `scene` names, defines or already is."""
    if isinstance(scene, Ground):
        return scene
    if callable(scene):
        return HostGround(scene)
    require(
        isinstance(scene, str | Path), f"a scene is a name, a file or a function, not {scene!r}"
    )
    if str(scene) in BUILT_IN_SCENES:
        return BUILT_IN_SCENES[str(scene)]()
    require(
        Path(scene).exists(),
        f"{scene}: no such file; a scene is an OBJ or a GLB, or {' or '.join(BUILT_IN_SCENES)}",
    )
    from motionvae.ground.mesh import read_mesh_ground

    return read_mesh_ground(Path(scene))
