"""Public names that import their module, and so torch, only when they are first used."""

from collections.abc import Callable
from importlib import import_module
from typing import Any


def create_lazy_getattr(package: str, modules: dict[str, str]) -> Callable[[str], Any]:
    """Create the `__getattr__` of `package`.

    `modules` maps each submodule to its public names, separated by spaces.
    """

    def import_attribute(name: str) -> Any:
        for module, names in modules.items():
            if name in names.split():
                return getattr(import_module(f"{package}.{module}"), name)
        raise AttributeError(f"module {package!r} has no attribute {name!r}")

    return import_attribute
