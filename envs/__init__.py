"""Tasks, controllers and the viewer. Importing this package registers the Gymnasium ids.

Many projects have an `envs` directory that shadows this package, so it is also installed as
`motionvae_envs`. Its modules must therefore use relative imports.
"""

import pkgutil
from typing import TYPE_CHECKING

import gymnasium

from mocap.lazy_imports import create_lazy_getattr

from .tasks import IDS, register_task_class

if TYPE_CHECKING:
    from .evaluation.evaluate import evaluate, score
    from .generation.generator import generate
    from .pipeline import build
    from .task import Task
    from .training.controllers import train_controller
    from .training.learning import learn
    from .viewer.player import play

# This package shadows a user's `envs` directory that has no __init__.py. Keep that importable.
__path__ = pkgutil.extend_path(__path__, __name__)
__all__ = [
    "Task",
    "build",
    "evaluate",
    "generate",
    "learn",
    "play",
    "register",
    "score",
    "train_controller",
]
__getattr__ = create_lazy_getattr(
    __name__,
    {
        "task": "Task",
        "evaluation.evaluate": "evaluate score",
        "generation.generator": "generate",
        "training.learning": "learn",
        "pipeline": "build",
        "viewer.player": "play",
        "training.controllers": "train_controller",
    },
)


def register(env_id: str, task: str | type[Task]) -> None:
    """Register `task` with Gymnasium as `env_id`, and with this package under its `name`."""
    if isinstance(task, type):
        register_task_class(task)
    gymnasium.register(
        env_id,
        entry_point=f"{__name__}.gymnasium_api.environments:MotionEnv",
        vector_entry_point=f"{__name__}.gymnasium_api.environments:MotionVectorEnv",
        kwargs={"task": task},
    )


def _register_built_in_tasks() -> None:
    for env_id, name in IDS.items():
        # The id is already registered if the package has been imported under its other name.
        if env_id not in gymnasium.registry:
            register(env_id, name)


_register_built_in_tasks()
