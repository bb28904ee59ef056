"""Tensors with a versioned JSON header, in one safetensors file. Nothing is pickled."""

import hashlib
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import safe_open
from safetensors.torch import save
from torch import Tensor, nn

from mocap.errors import wrap_read_errors
from mocap.io.files import write_bytes
from mocap.versioning import Format, Header

HASH_LENGTH = 16  # hexadecimal digits of SHA-256; hashes are stored, so this cannot change


def hash_weights(module: nn.Module) -> str:
    """Hash the parameters and persistent buffers of `module`."""
    return hash_tensors(module.state_dict())


def hash_tensors(tensors: Mapping[str, Tensor]) -> str:
    """Hash the bytes of `tensors`, in the order of their names."""
    return hash_arrays(*(tensors[name].cpu() for name in sorted(tensors)))


def hash_arrays(*arrays: Any) -> str:
    """Hash the concatenated bytes of `arrays`."""
    hasher = hashlib.sha256()
    for array in arrays:
        hasher.update(np.asarray(array).tobytes())
    return hasher.hexdigest()[:HASH_LENGTH]


def write_tensors(
    path: Path, file_format: Format, tensors: dict[str, Tensor], header: Header
) -> None:
    """Write `tensors` and `header` to `path`, in the current version of `file_format`."""
    copies = {name: tensor.detach().cpu().contiguous().clone() for name, tensor in tensors.items()}
    header_json = json.dumps(file_format.create_header() | header)
    write_bytes(path, save(copies, {"header": header_json}))


def read_tensors(path: Path, file_format: Format) -> tuple[dict[str, Tensor], Header]:
    """Read the tensors and header of `path`, migrated to the current version of `file_format`."""
    with wrap_read_errors(path, file_format.kind), safe_open(path, "pt") as file:
        header = json.loads((file.metadata() or {}).get("header", "{}"))
        file_format.check(header)
        tensors = {name: file.get_tensor(name).clone() for name in file.keys()}  # noqa: SIM118
        file_format.upgrade(header, tensors)
        return tensors, header
