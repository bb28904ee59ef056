"""Import of the module that defines a user's task, by module name or by file path."""

import hashlib
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from importlib.machinery import PathFinder
from importlib.util import find_spec, module_from_spec, spec_from_file_location
from pathlib import Path
from types import ModuleType

from mocap.errors import InputError, require

_task_directories: list[str] = []  # directories from which task files have been imported


def import_task_module(name: str) -> ModuleType:
    """Import `name`: a .py file, or a module that is installed or in the working directory."""
    if name.endswith(".py"):
        require(Path(name).is_file(), f"{name}: no such file")
        return _import_file(Path(name).resolve())
    directory = _add_to_search_path(Path.cwd())
    try:
        return import_module(name)
    except ModuleNotFoundError as error:
        if not name.startswith(error.name or "?"):  # the user's module failed to import another
            raise
        raise InputError(f"no module {name!r} in {directory}, or among those installed") from None


def _add_to_search_path(directory: Path) -> str:
    """Add `directory` to `sys.path` last, so that it shadows no installed module."""
    if str(directory) not in sys.path:
        sys.path.append(str(directory))
    return str(directory)


def _import_file(path: Path) -> ModuleType:
    """Import `path` under its stem, or under a unique name if another module has that name."""
    directory = _add_to_search_path(path.parent)
    name = path.stem
    if not _resolves_to(name, path):
        name = f"_task_{hashlib.sha256(bytes(path)).hexdigest()[:12]}"
    if name not in sys.modules:
        spec = spec_from_file_location(name, path)
        assert spec is not None
        assert spec.loader is not None
        with _prefer_sibling_modules(directory):
            module = module_from_spec(spec)
            sys.modules[name] = module
            try:
                spec.loader.exec_module(module)
            except BaseException:
                del sys.modules[name]
                raise
    _task_directories.append(directory)
    return sys.modules[name]


def _resolves_to(name: str, path: Path) -> bool:
    """Return whether `import name` gives the file at `path`."""
    if name in sys.modules:
        origin = getattr(sys.modules[name], "__file__", None)
    else:
        spec = find_spec(name) if name.isidentifier() else None
        origin = spec.origin if spec else None
    return origin is not None and Path(origin).resolve() == path


@contextmanager
def _prefer_sibling_modules(directory: str) -> Iterator[None]:
    """Let modules in `directory` shadow those of the same name beside earlier task files."""
    other_directories = [other for other in _task_directories if other != directory]
    shadowed_modules = {
        name: sys.modules[name]
        for name in list(sys.modules)
        if other_directories and _is_shadowed(name, directory, other_directories)
    }
    for name in shadowed_modules:
        del sys.modules[name]
    search_path = list(sys.path)
    sys.path.sort(key=lambda entry: entry in other_directories)  # stable: moves them to the end
    try:
        yield
    finally:
        sys.path[:] = dict.fromkeys([*search_path, *sys.path])
        sys.modules.update(shadowed_modules)


def _is_shadowed(module_name: str, directory: str, other_directories: list[str]) -> bool:
    """Return whether a module came from `other_directories`, and `directory` has one too."""
    package = module_name.partition(".")[0]
    other_spec = PathFinder.find_spec(package, other_directories)
    if not (other_spec and other_spec.origin and PathFinder.find_spec(package, [directory])):
        return False
    return _resolves_to(package, Path(other_spec.origin))
