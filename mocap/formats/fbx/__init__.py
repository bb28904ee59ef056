"""FBX, converted to GLB in memory so that everything else treats it as glTF.

The ufbx library parses it. Its binding miscounts references, and a parser in C may crash or hang on
a damaged file, so only a child process imports it and this package's other modules.
"""

import os
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

from mocap.errors import InputError, require
from mocap.io.archives import File, read_file
from mocap.io.files import decode_text

INPUT_ERROR_STATUS = 3  # the child's exit status when its last line of stderr is the cause
# Many times what a valid file takes, so that only a damaged one times out.
BASE_TIMEOUT_SECONDS = 60
TIMEOUT_SECONDS_PER_MEGABYTE = 10


def convert_to_glb(file: File, with_appearance: bool = True) -> bytes:
    """Convert the nodes, skins, meshes and takes, in metres with Y up.

    `with_appearance` adds materials, textures and blend shapes, which takes do not need. A file in
    an archive is always a take.
    """
    data = read_file(file)
    require(
        find_spec("ufbx"),
        "reading FBX needs `pip install ufbx==0.0.5`, which has no build for Windows; or "
        "import the file in Blender and export glTF (.glb)",
    )
    timeout_seconds = BASE_TIMEOUT_SECONDS + TIMEOUT_SECONDS_PER_MEGABYTE * (len(data) >> 20)
    child_arguments = [str(file)] if with_appearance and isinstance(file, Path) else []
    try:
        child = subprocess.run(
            [sys.executable, "-P", "-m", __name__, *child_arguments],
            input=data,
            capture_output=True,
            timeout=timeout_seconds,
            env=os.environ | {"PYTHONPATH": os.pathsep.join(map(str, sys.path))},
        )
    except subprocess.TimeoutExpired:
        raise InputError(
            f"not a readable FBX file (not finished after {timeout_seconds} s)"
        ) from None
    if child.returncode == INPUT_ERROR_STATUS:
        raise InputError(decode_text(child.stderr).splitlines()[-1])
    require(child.returncode == 0, "not a readable FBX file (the parser crashed on it)")
    return child.stdout
