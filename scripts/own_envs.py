"""Import of this product's `envs` package, even where a project's own `envs` would shadow it."""

import sys
from importlib.machinery import PathFinder
from importlib.util import find_spec, module_from_spec
from pathlib import Path


def prefer_own_envs() -> None:
    """Import the `envs` that is installed beside this package, if another is first on the path.

    `python -m`, torchrun and PYTHONPATH=. all put the working directory first.
    """
    if "envs" in sys.modules:
        return
    own_spec = PathFinder.find_spec("envs", [str(Path(__file__).parents[1])])
    first_spec = find_spec("envs")
    if own_spec and own_spec.loader and first_spec and first_spec.origin != own_spec.origin:
        sys.modules["envs"] = module_from_spec(own_spec)
        own_spec.loader.exec_module(sys.modules["envs"])
