"""Running a step as a traced graph must: with no branch on a tensor's value and no ground query.

In torch, a step skips styles and actions that no character uses, and queries the ground itself. A
graph is told beforehand whether to include them, and its host answers the ground queries.
"""

from collections.abc import Generator
from contextlib import contextmanager
from contextvars import ContextVar

_GRAPH_USES_SKILLS = ContextVar[bool | None]("graph_uses_skills", default=None)


@contextmanager
def enter_graph_mode(use_skills: bool) -> Generator[None]:
    """Step as a graph inside the block, with styles and actions only if `use_skills`."""
    token = _GRAPH_USES_SKILLS.set(use_skills)
    try:
        yield
    finally:
        _GRAPH_USES_SKILLS.reset(token)


def get_graph_uses_skills() -> bool | None:
    """Return `use_skills` of the enclosing `enter_graph_mode`, or None outside one."""
    return _GRAPH_USES_SKILLS.get()


def is_graph_mode() -> bool:
    """Return whether the caller is inside `enter_graph_mode`."""
    return get_graph_uses_skills() is not None
