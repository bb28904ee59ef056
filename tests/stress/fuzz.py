"""python tests/stress/fuzz.py PARSER [libFuzzer flags]: results are finite, or refused."""

import io
import json
import sys
import tempfile
import warnings
import zipfile
from pathlib import Path

import atheris
import numpy as np

with atheris.instrument_imports(include=["mocap", "envs.core.command_files", "motionvae.ground"]):
    from envs.core.command_files import read_commands
    from mocap.errors import InputError, wrap_read_errors
    from mocap.formats import amc, bvh_reader, deepmimic, mvae_npz, read_takes  # noqa: F401
    from mocap.formats.gltf import reader as gltf_read  # noqa: F401
    from mocap.formats.gltf import writer as gltf_write
    from mocap.importing.tag_files import read_annotations
    from motionvae.ground.mesh import read_mesh_ground

ASF = """:units\n length 0.45\n:root\n order TX TY TZ RX RY RZ\n axis XYZ\n:bonedata\n\
 begin\n name a
direction 0 1 0\n length 2\n axis 0 0 20 XYZ\n dof rx\n end\n:hierarchy\n begin\n root a\n end\n"""
AMC = ":SAMPLES-PER-SECOND 60\n:DEGREES\n1\nroot 0 1 2 3 4 5\na 1\n2\nroot 0 1 2 3 4 6\na 2\n"
BVH = """HIERARCHY\nROOT a\n{\nOFFSET 0 0 0\nCHANNELS 4 Xposition Zrotation Xrotation Yrotation
JOINT b\n{
OFFSET 0 1 0\nCHANNELS 2 Yposition Zrotation\nEnd Site\n{\nOFFSET 0 1 0\n}\n}\n}\nMOTION\nFrames: 2
Frame Time: 0.03\n1 2 3 4 5 6\n1.5 -2e1 3 4 5 6\n"""


def serialize_npy(array):
    np.save(file := io.BytesIO(), array)
    return file.getvalue()


def pack_npz(data):
    """Two arrays in a sound archive. Mutating the archive itself would only fail its checksums."""
    ends, _, frames = data.partition(b"@@")
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        archive.writestr("end_indices.npy", ends)
        archive.writestr("data.npy", frames)
    return file.getvalue()


SEEDS = {
    "npz": serialize_npy([1, 2])
    + b"@@"
    + serialize_npy(np.random.default_rng(0).random((3, 267)).astype("f2")),
    "fbx": (Path(__file__).parents[1] / "mocap/formats/leg.fbx").read_bytes(),
    "bvh": BVH.encode(),
    "amc": f"{ASF}@{AMC}".encode(),
    "txt": json.dumps(
        {"Loop": "wrap", "Frames": [[time] + [1] * 43 for time in (0.5, 0.1, 0)]}
    ).encode(),
    "glb": gltf_write.serialize_glb(bvh_reader.parse_bvh(BVH)),
    "csv": b"time,heading,speed (m/s),facing,style,action\n0,0,1,,a,\n2.5,90,0.5,-45,,b\n",
    "tags": b"clip,start,end,tag\na.bvh,1,2.5,styles/x\nb/*,,,action y\n",
    "obj": b"o a\nv -1 0 -1\nv 0 1 1\nv 1 0 -1\nv 1 2 -1\nvn 0 1 0\nf 1//1 2//1 3//1\nf -1 -2 -3\n",
    "idx": bytes([0, 0, 8, 3, 0, 0, 0, 1, 0, 0, 0, 2, 0, 0, 0, 2, 1, 2, 3, 4]),
}


def check_input(data):
    path = directory / f"a.{parser}"
    if parser == "npz":
        data = pack_npz(data)
    if parser == "amc":
        skeleton, _, data = data.partition(b"@")
        path.with_suffix(".asf").write_bytes(skeleton)
    path.write_bytes(data)
    try:
        if parser == "csv":
            assert np.isfinite(read_commands(path).commands).all()
        elif parser == "tags":
            for marks in read_annotations([("", path)], ["a", "b/c"]).values():
                assert all((mark.start or 0) >= 0 for mark in marks)
        elif parser == "obj":
            assert np.isfinite(read_mesh_ground(path).cast_down(np.ones((1, 3)))).all()
        elif parser == "idx":
            with wrap_read_errors(path, "IDX file"):
                values = read_idx(data)
            assert values.numel()
        else:
            for motion in read_takes(path).values():
                assert np.isfinite(motion.positions).all()
                assert motion.fps > 0
    except InputError as error:
        assert str(error).startswith(str(path))


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    parser = sys.argv.pop(1)
    if parser == "idx":
        with atheris.instrument_imports(include=["generative_zoo.data.image_sets"]):
            from generative_zoo.data.image_sets import read_idx
    directory = Path(tempfile.mkdtemp())
    (directory / "corpus").mkdir()
    (directory / "corpus" / "seed").write_bytes(SEEDS[parser])
    limits = [
        "-rss_limit_mb=2048",
        "-timeout=20",
        "-max_total_time=600",
        f"-artifact_prefix={directory}/",
    ]
    atheris.Setup([sys.argv[0], str(directory / "corpus"), *limits, *sys.argv[1:]], check_input)
    atheris.Fuzz()
