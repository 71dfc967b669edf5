"""Tenon runs ONNX models on the CPU, transforms them, and writes them as checked C++."""

from pathlib import Path

from ._core import (
    BadInput,
    BadModel,
    Cancelled,
    Error,
    Graph,
    InferenceSession,
    ModelMetadata,
    NodeArg,
    OutOfMemory,
    Unsupported,
    __version__,
    carry,
    emit,
    get_available_providers,
    grad,
    load,
    optimize,
    quantize,
    save,
    sparsify,
    stream,
    tune,
)
from ._onnxruntime import (
    ExecutionMode,
    GraphOptimizationLevel,
    RunOptions,
    SessionOptions,
    get_device,
    set_default_logger_severity,
)
from ._torch import from_torch

__all__ = [
    "BadInput",
    "BadModel",
    "Cancelled",
    "Error",
    "ExecutionMode",
    "Graph",
    "GraphOptimizationLevel",
    "InferenceSession",
    "ModelMetadata",
    "NodeArg",
    "OutOfMemory",
    "RunOptions",
    "SessionOptions",
    "Unsupported",
    "__version__",
    "carry",
    "emit",
    "from_torch",
    "get_available_providers",
    "get_device",
    "get_prefix",
    "grad",
    "load",
    "optimize",
    "quantize",
    "save",
    "set_default_logger_severity",
    "sparsify",
    "stream",
    "tune",
]


def get_prefix() -> Path:
    """Where the C++ headers, the library and the CMake package are: for CMAKE_PREFIX_PATH."""
    return Path(__file__).parent
