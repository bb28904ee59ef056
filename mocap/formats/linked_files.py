"""The rules for which other files a glTF or FBX file may name.

Their content ends up in files that people publish, and the names are chosen by whoever made the
avatar. So every such file is opened through this module.
"""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path, PurePosixPath

from mocap.errors import InputError, require
from mocap.formats.images import EncodedImage, UnusableImageError, validate_image
from mocap.io.archives import File, get_directory, get_suffix, read_file

BUFFER_SUFFIXES = (".bin", ".glbin", ".glbuf")  # those that the glTF specification recommends
MAX_BUFFER_PADDING = 3  # bytes; exporters may pad a file to a multiple of four
# Above the avatar's directory only these are searched. "images" could be the user's own photos.
TEXTURE_DIRECTORY_NAMES = ("textures", "texture", "tex", "maps", "materials", "sourceimages")
MAX_PARENT_LEVELS = 2  # enough for pack/models/hero/hero.fbx with pack/textures
# Asset stores convert textures without editing the model, so another suffix is tried last.
TEXTURE_SUFFIXES = (".png", ".jpg", ".jpeg", ".tga", ".tif", ".tiff", ".bmp")
MAX_QUOTED_LENGTH = 120  # characters of a path in a message, which must stay one readable line


def quote_path(stated_path: str) -> str:
    """Format a path from an avatar for a message, keeping the end of a long one."""
    return repr(stated_path.replace("\\", "/")[-MAX_QUOTED_LENGTH:])


def describe_lost_texture(name: object, reason: object) -> str:
    """Format the warning for a texture that the output does not get."""
    return f"texture {name} is left out: {reason}"


def read_buffer_file(document: File, stated_path: str, byte_length: int) -> bytes | None:
    """Read a buffer under the directory of `document`. Return None if the file does not exist.

    Raise InputError if the path leaves that directory or is hidden, or if the file does not look
    like this document's buffer: it must have a buffer's suffix and the declared `byte_length`.
    """
    path = _parse_path(stated_path)
    outside_message = (
        f"refers to {quote_path(stated_path)}, which is outside its directory; move it in"
    )
    require(_is_relative(path) and ".." not in path.parts, outside_message)
    _refuse_hidden(path.parts, stated_path)
    file = get_directory(document) / str(path)
    if isinstance(file, Path) and isinstance(document, Path):
        directory = document.parent.resolve()
        file = file.resolve()
        require(file.is_relative_to(directory), outside_message)
        _refuse_hidden(file.relative_to(directory).parts, stated_path)
    require(
        get_suffix(file) in BUFFER_SUFFIXES,
        f"refers to {quote_path(stated_path)} as a buffer, which must be a .bin file",
    )
    if not file.is_file():
        return None
    data = read_file(file)
    require(
        0 <= len(data) - byte_length <= MAX_BUFFER_PADDING,
        f"declares a byteLength of {byte_length} for {file.name!r}, which has {len(data)} bytes",
    )
    return data


def read_texture(avatar: Path, stated_path: str) -> EncodedImage:
    """Find and decode the image file that `avatar` names.

    Raise UnusableImageError if it is missing or is no image, and InputError if it is hidden.
    """
    file = _find_texture(avatar, stated_path)
    if file is None:
        raise UnusableImageError("it was not found beside the avatar or in a `textures` directory")
    try:
        data = read_file(file)
    except (InputError, OSError) as error:
        raise UnusableImageError(str(error)) from None
    return validate_image(data)


def _find_texture(avatar: Path, stated_path: str) -> Path | None:
    """Find the file that a texture's path means. Return None if there is none within bounds.

    The bounds are the avatar's directory and the texture directories up to `MAX_PARENT_LEVELS`
    above it, with their subdirectories.
    """
    directory = avatar.parent.resolve()
    roots = [directory]
    for parent in directory.parents[:MAX_PARENT_LEVELS]:
        roots += _list_matches(parent, TEXTURE_DIRECTORY_NAMES)
    local_directories = _list_matches(directory, [f"{avatar.stem}.fbm", *TEXTURE_DIRECTORY_NAMES])
    search_directories = [directory, *local_directories, *roots[1:]]
    for candidate in _list_candidates(_parse_path(stated_path), search_directories):
        # Both the path and the target of its symbolic links must be within bounds and visible.
        parts = _get_parts_below(candidate, roots)
        if parts is None or not candidate.is_file():
            continue
        _refuse_hidden(parts, stated_path)
        target = candidate.resolve()
        target_parts = _get_parts_below(target, roots)
        if target_parts is not None:
            _refuse_hidden(target_parts, stated_path)
            return target
    return None


def _list_candidates(path: PurePosixPath, directories: list[Path]) -> Iterator[Path]:
    """Yield the path as stated, then ever shorter tails of it below each of `directories`."""
    if _is_relative(path):
        yield Path(os.path.normpath(directories[0] / path))
    parts = [part for part in path.parts if part not in ("/", "..")]
    for names in ([path.name], [path.stem + suffix for suffix in TEXTURE_SUFFIXES]):
        for start in range(len(parts)):
            matches = directories
            for part in parts[start:-1]:
                matches = [match for base in matches for match in _list_matches(base, [part])]
            for directory in matches:
                yield from _list_matches(directory, names)


def _list_matches(directory: Path, names: Sequence[str]) -> list[Path]:
    """List the entries of `directory` that have one of `names` in any case, exact matches first."""
    folded_names = {name.casefold() for name in names}
    try:
        entries = [name for name in os.listdir(directory) if name.casefold() in folded_names]
    except OSError:
        return []
    entries.sort(key=lambda name: (name not in names, name))
    return [directory / name for name in entries]


def _parse_path(stated_path: str) -> PurePosixPath:
    return PurePosixPath(stated_path.replace("\\", "/"))


def _is_relative(path: PurePosixPath) -> bool:
    """Check that `path` has no root, drive letter or URI scheme."""
    return not path.is_absolute() and ":" not in str(path)


def _get_parts_below(path: Path, roots: list[Path]) -> tuple[str, ...] | None:
    return next((path.relative_to(root).parts for root in roots if path.is_relative_to(root)), None)


def _refuse_hidden(parts: Sequence[str], stated_path: str) -> None:
    if any(part.startswith(".") for part in parts):
        raise InputError(
            f"refers to {quote_path(stated_path)}, which is a hidden file, lies in a hidden "
            "directory or links to one; hidden files are never read"
        )
