"""Reading and writing motion files, chosen by their suffix."""

from pathlib import Path
from typing import TYPE_CHECKING

from mocap.errors import InputError, format_parameter, require, wrap_read_errors
from mocap.formats import bvh_reader, bvh_writer
from mocap.io.archives import File, get_suffix, read_file
from mocap.io.files import decode_text, write_bytes
from mocap.motion import Motion

if TYPE_CHECKING:
    from mocap.formats.gltf.reader import Document
    from mocap.rigging.rig import Rig

GLTF_SUFFIXES = (".glb", ".gltf", ".vrm", ".vrma")
READABLE_SUFFIXES = (".bvh", ".amc", *GLTF_SUFFIXES, ".fbx", ".npz")
WRITABLE_SUFFIXES = (".bvh", ".glb")
_DEEPMIMIC_SUFFIXES = (".txt", ".json")
_DEEPMIMIC_HEADER_BYTES = 1024  # searched for the key that tells such a file from other text
_UNSUPPORTED_MESSAGES = {
    ".c3d": "C3D holds markers, not a skeleton; solve it in your capture software and export BVH",
    ".asf": "an ASF file is only a skeleton; name the AMC files beside it",
    ".zip": "not a readable zip archive",
}


def is_dataset(path: Path) -> bool:
    """Check whether `path` has the suffix of a data set."""
    return get_suffix(path) in (".h5", ".hdf5")


def is_motion_file(file: File) -> bool:
    """Check whether an import should try to read `file`, even if only to say why it cannot."""
    if get_suffix(file) in _DEEPMIMIC_SUFFIXES:
        with file.open("rb") as stream:
            return b'"Frames"' in stream.read(_DEEPMIMIC_HEADER_BYTES)
    return get_suffix(file) in (*READABLE_SUFFIXES, ".c3d", ".zip")


def read_document(file: File, with_appearance: bool = True) -> Document | None:
    """Read a file as a glTF document, if its format can hold a skinned mesh.

    Without `with_appearance`, an FBX file's materials, textures and blend shapes are skipped.
    """
    if get_suffix(file) not in (*GLTF_SUFFIXES, ".fbx"):
        return None
    from mocap.formats import fbx
    from mocap.formats.gltf.reader import Document

    with wrap_read_errors(file, f"{get_suffix(file)[1:].upper()} file"):
        data = (
            fbx.convert_to_glb(file, with_appearance)
            if get_suffix(file) == ".fbx"
            else read_file(file)
        )
        return Document(file, data)


def read_takes(file: File) -> dict[str, Motion]:
    """Read every take by name, in the file's units and axes. A single take is named ""."""
    suffix = get_suffix(file)
    with wrap_read_errors(file, f"{suffix[1:].upper()} file"):
        if suffix in _UNSUPPORTED_MESSAGES and file.exists():
            raise InputError(_UNSUPPORTED_MESSAGES[suffix])
        if document := read_document(file, with_appearance=False):
            return document.read_takes()
        if suffix == ".bvh":
            # No variable holds the text, so that the parser can free it.
            return bvh_reader.parse_actors(decode_text(read_file(file)))
        return _read_other_format(file, suffix)


def _read_other_format(file: File, suffix: str) -> dict[str, Motion]:
    """Read an AMC, NPZ or DeepMimic file."""
    from mocap.formats import amc, asf, deepmimic, mvae_npz

    data = read_file(file)
    if suffix == ".amc":
        amc_text = decode_text(data)
        asf_text = decode_text(read_file(asf.find_asf_file(file, amc_text)))
        return {"": amc.parse_amc(asf_text, amc_text)}
    if suffix == ".npz":
        return mvae_npz.parse_npz(data)
    if suffix in _DEEPMIMIC_SUFFIXES:
        return {"": deepmimic.parse_deepmimic(decode_text(data))}
    raise InputError(f"not one of {', '.join(READABLE_SUFFIXES)} or a DeepMimic .txt")


def read_motion(path: str | Path) -> Motion:
    """Read the first take in a file."""
    return next(iter(read_takes(Path(path)).values()))


def read_take(file: File, name: str | None) -> Motion:
    """Read the take called `name`, or without a name, the file's only take."""
    with wrap_read_errors(file, "motion file"):
        # `iterate_clips` keeps the name of a single clip, which `read_takes` replaces with "".
        document = None if name is None else read_document(file, with_appearance=False)
        takes = dict(document.iterate_clips()) if document else read_takes(file)
        if not name and len(takes) == 1:
            return next(iter(takes.values()))
        if name in takes:
            return takes[name]
        parameter = format_parameter("take")
        choices = ", ".join(takes)
        advice = f"{parameter} picks one of {choices}"
        require(name, advice)
        if not choices:
            advice = f"it names none, so omit {parameter}"
        raise InputError(f"has no take {name!r}; {advice}")


def check_writable(path: Path) -> None:
    """Raise InputError unless `path` has the suffix of a format that can be written."""
    require(
        get_suffix(path) in WRITABLE_SUFFIXES,
        f"{path}: can write only {' and '.join(WRITABLE_SUFFIXES)}",
    )


def write_motion(
    path: str | Path, motion: Motion, rig: Rig | None = None, *, overwrite: bool = False
) -> None:
    """Write a BVH in the motion's units and axes, or a GLB on a mannequin in metres with Y up."""
    path = Path(path)
    check_writable(path)
    if get_suffix(path) == ".bvh":
        data = bvh_writer.serialize_bvh(motion)
    else:
        from mocap.formats.gltf.writer import serialize_glb

        data = serialize_glb(motion, rig)
    write_bytes(path, data, overwrite)
