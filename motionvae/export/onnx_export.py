"""Writing the step as an ONNX graph, with its description beside it."""

import json
from pathlib import Path

from mocap.io.files import write_files
from motionvae.export.exported_step import ExportedStep
from motionvae.export.paths import get_description_path


def export_onnx(step: ExportedStep, path: Path, overwrite: bool = False) -> None:
    """Write the graph and its description. If either file fails, neither is replaced."""
    description = json.dumps(step.describe()).encode()
    write_files({path: step.trace_graph(), get_description_path(path): description}, overwrite)
