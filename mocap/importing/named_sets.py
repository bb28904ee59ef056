"""Data sets that can be imported by name."""

from importlib.util import find_spec
from pathlib import Path

from mocap.errors import InputError
from mocap.io.downloads import download_files

ACCAD_URL = (
    "https://raw.githubusercontent.com/NCCA/BVH/80259392f1d49fb5037fd867b82d5a3d1268286d/bvh/"
)
ACCAD_HASH_FILE = Path(__file__).with_name("accad.sha256")
CREDITS = {
    "accad": "Open Motion Project by ACCAD, The Ohio State University (CC BY 3.0)",
    "pybullet": "DeepMimic's reference motions, as installed with PyBullet",
}
NAMES = tuple(CREDITS)


def fetch_files(name: str) -> list[Path]:
    """Return the motion files of `name`, which is one of `NAMES`. Download them if necessary."""
    if name == "accad":
        hashes = dict(line.split() for line in ACCAD_HASH_FILE.read_text().splitlines())
        return download_files(name, ACCAD_URL, hashes)
    package = find_spec("pybullet_data")
    if package is None or package.origin is None:
        raise InputError("the pybullet clips come with PyBullet; install motionvae's viewer extra")
    directory = Path(package.origin).parent / "data" / "motions"
    return [directory / f"humanoid3d_{gait}.txt" for gait in ("walk", "run")]
