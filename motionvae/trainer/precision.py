"""The precision of matrix products while training."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any

import torch


def use_reduced_matmul_precision() -> AbstractContextManager[None]:
    """Allow matrix products to round their inputs to bfloat16 or TF32, where that is faster."""
    return _use_precision(cpu="bf16", cuda="tf32")


def use_full_matmul_precision() -> AbstractContextManager[None]:
    """Use IEEE float32, for a product in which small differences matter."""
    return _use_precision(cpu="ieee", cuda="ieee")


@contextmanager
def _use_precision(cpu: str, cuda: str) -> Iterator[None]:
    backends: Any = torch.backends
    requested = {backends.mkldnn.matmul: cpu, backends.mkldnn.conv: cpu, backends.cuda.matmul: cuda}
    previous = {backend: backend.fp32_precision for backend in requested}
    try:
        for backend, precision in requested.items():
            backend.fp32_precision = precision
        yield
    finally:
        for backend, precision in previous.items():
            backend.fp32_precision = precision
