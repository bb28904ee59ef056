"""Detecting Python code that depends on a tensor's value, which a trace would freeze."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

from torch import Tensor
from torch.overrides import TorchFunctionMode

# The torch functions that turn a tensor's values into Python or NumPy values.
_CONVERSIONS = {
    *("__bool__", "__int__", "__index__", "__float__", "__contains__", "__array__", "__dlpack__"),
    *("item", "tolist", "numpy", "equal", "allclose", "is_nonzero", "tensor", "new_tensor"),
}


class DataDependenceError(Exception):
    """A tensor that was computed from the inputs was converted to a Python value."""


class ForbidDataDependence(TorchFunctionMode):
    """Raises `DataDependenceError` at a conversion of any tensor computed from `inputs`.

    A branch is caught at its condition, so it does not matter which side the inputs take.
    """

    def __init__(self, inputs: Iterable[Tensor]) -> None:
        super().__init__()
        # The tensors are kept alive, so that no id is reused.
        self._dependent = {id(tensor): tensor for tensor in inputs}

    def __torch_function__(
        self,
        func: Callable[..., Any],
        types: Any,
        args: tuple[Any, ...] = (),
        kwargs: dict[str, Any] | None = None,
    ) -> Any:
        name = getattr(func, "__name__", "")
        # The first argument of new_tensor gives only the dtype and the device.
        operands = args[1:] if name == "new_tensor" else args
        tensors = _find_tensors([operands, kwargs])
        is_dependent = any(id(tensor) in self._dependent for tensor in tensors)
        if is_dependent and name in _CONVERSIONS:
            raise DataDependenceError(name)
        result = func(*args, **(kwargs or {}))
        if is_dependent:
            written = args[0] if name == "__setitem__" else result
            self._dependent.update((id(tensor), tensor) for tensor in _find_tensors(written))
        return result


def _find_tensors(value: object) -> Iterator[Tensor]:
    if isinstance(value, Tensor):
        yield value
    elif isinstance(value, list | tuple | dict):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _find_tensors(item)
