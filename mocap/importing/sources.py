"""Discovery of the motion files in sources: files, directories, zip archives and named sets."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from mocap.errors import require
from mocap.formats import is_motion_file
from mocap.importing import named_sets
from mocap.io.archives import File, walk_files
from mocap.tags import get_directory_kind


@dataclass(frozen=True, eq=False)
class SourceFile:
    """One motion file of an import."""

    file: File
    clip_name: str  # its path inside the source, without the suffix
    source_index: int  # of the first source that contains it


def collect_source_files(sources: Sequence[str | Path], archives: ExitStack) -> list[SourceFile]:
    """Return each motion file in `sources` once. Zip archives stay open in `archives`."""
    files_by_path: dict[str, SourceFile] = {}
    for source_index, source in enumerate(sources):
        for clip_name, file in _find_motion_files(source, archives):
            files_by_path.setdefault(str(file), SourceFile(file, clip_name, source_index))
    return list(files_by_path.values())


def _find_motion_files(source: str | Path, archives: ExitStack) -> list[tuple[str, File]]:
    """Return each motion file in `source`, with its clip name."""
    path = Path(source)
    if not path.exists() and str(source) in named_sets.NAMES:
        return [(file.stem, file) for file in named_sets.fetch_files(str(source))]
    require(
        path.exists(), f"{source}: no such file or folder, nor one of {', '.join(named_sets.NAMES)}"
    )
    if path.is_file() and path.suffix.lower() != ".zip":
        return [(path.stem, path)]
    # A source such as "styles" stays in the clip names, because it determines their tags.
    directory_name = path.resolve().name
    prefix = f"{directory_name}/" if get_directory_kind(directory_name) else ""
    files = [
        (prefix + relative_path.rpartition(".")[0], file)
        for relative_path, file in walk_files(path, archives)
        if is_motion_file(file)
    ]
    require(
        files, f"{source}: holds no motion files (.bvh, .amc, .fbx, .glb, .gltf, .npz, DeepMimic)"
    )
    return files
