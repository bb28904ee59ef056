"""Tracing torch code to ONNX. At batch size 1, torch's time is call overhead, which ONNX avoids."""

import io
import logging
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import onnxruntime
import torch
from torch import Tensor, nn

from mocap.errors import InputError

Function = Callable[..., tuple[Tensor, ...]]
OPSET_VERSION = 18
MAX_CAUSE_LENGTH = 200  # characters of an exporter's own error that are quoted
_LOG_FATAL_ONLY = 4  # ONNX Runtime's highest log severity level


class ExporterError(InputError):
    """Neither of the installed torch's ONNX exporters can trace a function."""


class _FunctionModule(nn.Module):
    """A function as a module, which is what the exporters take."""

    def __init__(self, function: Function) -> None:
        super().__init__()
        self.function = function

    def forward(self, *tensors: Tensor) -> tuple[Tensor, ...]:
        return self.function(*tensors)


def trace_to_onnx(
    function: Function,
    example: Sequence[Tensor],
    input_names: Sequence[str],
    output_names: Sequence[str] = (),
    batched: bool = False,
) -> bytes:
    """Trace `function(*example)` to a serialized model. With `batched`, axis 0 is dynamic.

    Tensors other than the arguments become constants, and so does every Python branch.

    The TorchScript exporter takes a fraction of a second, so it is tried first. Torch has
    deprecated it, and where it is gone or fails, torch.export's takes several seconds.
    """
    options = {
        "input_names": list(input_names),
        "output_names": list(output_names),
        "opset_version": OPSET_VERSION,
    }
    with warnings.catch_warnings(), torch.inference_mode(False), torch.no_grad():
        warnings.simplefilter("ignore")
        module = _FunctionModule(function).eval()
        inputs = tuple(tensor.clone() for tensor in example)
        # An eager call raises the function's own errors unwrapped, and fills its caches.
        outputs = function(*inputs)
        for export_model in (_export_with_torchscript, _export_with_torch_export):
            try:
                model = export_model(module, inputs, batched, **options)
                return _set_output_shapes(model, outputs) if batched else model
            except Exception as error:  # how a removed exporter will fail is not known
                last_error = error
    cause = " ".join(f"{type(last_error).__name__}: {last_error}".split())[:MAX_CAUSE_LENGTH]
    message = f"torch {torch.__version__} cannot export to ONNX ({cause})"
    raise ExporterError(message) from last_error


def _set_output_shapes(serialized_model: bytes, outputs: Sequence[Tensor]) -> bytes:
    """Declare all output axes but the batch as fixed. The exporters leave some of them dynamic."""
    import onnx

    model = onnx.load_from_string(serialized_model)
    for declaration, output in zip(model.graph.output, outputs, strict=True):
        axes = declaration.type.tensor_type.shape.dim
        for axis, size in zip(axes[1:], output.shape[1:], strict=True):
            axis.dim_value = size
    return model.SerializeToString()


def _export_with_torchscript(
    module: nn.Module, inputs: tuple[Tensor, ...], batched: bool, **options: Any
) -> bytes:
    buffer: Any = io.BytesIO()
    names = options["input_names"] + options["output_names"]
    dynamic_axes = {name: {0: "batch"} for name in names} if batched else {}
    torch.onnx.export(module, inputs, buffer, dynamic_axes=dynamic_axes, dynamo=False, **options)
    return buffer.getvalue()


def _export_with_torch_export(
    module: nn.Module, inputs: tuple[Tensor, ...], batched: bool, **options: Any
) -> bytes:
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)  # it lists absent optional packages
    batch_axis = {0: torch.export.Dim("batch")}
    program: Any = torch.onnx.export(
        module,
        inputs,
        dynamic_shapes=((batch_axis,) * len(inputs),) if batched else None,
        dynamo=True,
        verbose=False,
        optimize=False,  # the optimizer drops the epsilons that keep norms from being 0
        **options,
    )
    model = program.model_proto
    for node in model.graph.node:
        del node.metadata_props[:]  # stack traces, with the paths of the user's machine
    return model.SerializeToString()


def create_session(model: bytes) -> onnxruntime.InferenceSession:
    """Create a single-threaded CPU session of the serialized `model`."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = _LOG_FATAL_ONLY
    # For tensors this small, planning and pooling memory costs more than allocating it.
    options.enable_mem_reuse = False
    options.enable_cpu_mem_arena = False
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
