"""The record of a data set's sources and options, and detection of changes to them."""

import hashlib
import json
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any, cast

from mocap.credits import merge_credits
from mocap.dataset import Dataset
from mocap.errors import InputError, wrap_read_errors
from mocap.formats import read_document
from mocap.importing.named_sets import CREDITS
from mocap.importing.options import ImportOptions
from mocap.importing.sources import SourceFile, collect_source_files
from mocap.importing.tag_files import find_tag_files
from mocap.io.archives import File, get_directory, get_suffix, read_file
from mocap.versioning import describe_first_difference

type Sources = Sequence[str | Path]

FILE_OPTIONS = ("rig", "bone_map", "tags")  # these name files, which are compared by content
CONTENT_HASH_LENGTH = 16  # hexadecimal digits


def describe_sources(sources: Sources, options: ImportOptions) -> dict[str, Any]:
    """Return the provenance entries for `sources` and `options`: file names, but no paths."""
    named_sets = [name for name in map(str, sources) if name in CREDITS and not Path(name).exists()]
    credits = merge_credits([CREDITS[name] for name in named_sets], [options.credit])
    return {
        "sources": [Path(source).resolve().name for source in sources],
        "options": _serialize_options(options) | {"credit": credits["credit"]},
        "credits": credits["credits"],
        "content": _compute_content_hash(sources, options),
    }


def strip_source_directories(messages: list[str], files: Sequence[SourceFile]) -> list[str]:
    """Shorten each absolute path in `messages` to its part inside its source, as in clip names."""
    prefixes = {
        str(source.file)[: -len(source.clip_name + get_suffix(source.file))] for source in files
    }
    # In reverse order, a subdirectory is removed before its parent.
    for prefix in sorted(prefixes, reverse=True):
        if Path(prefix).anchor and Path(prefix).name:
            messages = [message.replace(prefix, "") for message in messages]
    return messages


def get_import_settings(provenance: dict[str, Any]) -> dict[str, Any]:
    """Return the entries of `provenance` that determine the data set. File locations do not."""
    options = provenance["options"]
    settings = {name: value for name, value in options.items() if name not in FILE_OPTIONS}
    return settings | {"mocap": provenance["content"]}


def describe_source_change(
    dataset: Dataset, sources: Sources, options: ImportOptions
) -> str | None:
    """Describe how an import of `sources` would differ from `dataset`, or return None."""
    # An option that did not exist when `dataset` was written has its default value.
    stored_options = _serialize_options(ImportOptions()) | dataset.provenance["options"]
    stored_settings = get_import_settings(dataset.provenance | {"options": stored_options})
    current_settings = get_import_settings(describe_sources(sources, options))
    return describe_first_difference(stored_settings, current_settings)


def _serialize_options(options: ImportOptions) -> dict[str, Any]:
    """Convert `options` to JSON values, with each path reduced to its file name."""
    serialized: dict[str, Any] = json.loads(json.dumps(asdict(options), default=str))
    for name in FILE_OPTIONS:
        value = serialized.get(name)
        if isinstance(value, list):
            serialized[name] = [Path(path).name for path in value]
        elif value:
            serialized[name] = Path(value).name
    return serialized


def _compute_content_hash(sources: Sources, options: ImportOptions) -> str:
    """Hash every file that an import reads, together with the name that its clips would get."""
    digest = hashlib.sha256()
    with ExitStack() as archives:
        source_files = collect_source_files(sources, archives)
        named_files = [(source.clip_name, source.file) for source in source_files]
        named_files += _iterate_option_files(options)
        if not options.tags:
            named_files += find_tag_files(sources, archives)
        named_files += _find_asf_files(file for _, file in named_files)
        for name, file in named_files:
            digest.update(json.dumps([name, _hash_file(file)]).encode())
    return digest.hexdigest()[:CONTENT_HASH_LENGTH]


def _iterate_option_files(options: ImportOptions) -> Iterator[tuple[str, File]]:
    """Yield each file that an option names, with the option's name."""
    for name in FILE_OPTIONS:
        value = getattr(options, name) or ()
        paths = value if isinstance(value, tuple | list) else [value]
        for path in paths:
            yield name, Path(path)


def _hash_file(file: File) -> list[str]:
    """Hash `file` and each glTF buffer that it references.

    Read errors are ignored, since the import skips an unreadable file.
    """
    contents = []
    with suppress(InputError), wrap_read_errors(file, "file"):
        contents.append(read_file(file))
        if get_suffix(file) == ".gltf" and (document := read_document(file)):
            contents += filter(None, document.gltf.buffers)
    return [hashlib.sha256(content).hexdigest() for content in contents]


def _find_asf_files(files: Iterable[File]) -> list[tuple[str, File]]:
    """Return the ASF files, with their names, in the directories of the AMC files in `files`."""
    directories = {
        str(get_directory(file)): get_directory(file)
        for file in files
        if get_suffix(file) == ".amc"
    }
    entries: list[File] = []
    for directory in directories.values():
        entries += sorted(cast(Iterable[File], directory.iterdir()), key=str)
    return [
        (file.name, file)
        for file in entries
        if get_suffix(file) == ".asf" and not file.name.startswith(".")
    ]
