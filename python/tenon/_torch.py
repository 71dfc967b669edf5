"""From a PyTorch module to a `Graph`."""

import tempfile
from pathlib import Path
from typing import Any

from ._core import Graph, load


def from_torch(module: Any, example: Any, **options: Any) -> Graph:  # noqa: ANN401
    """Exports a `torch.nn.Module` in evaluation mode, with the names of its state_dict.

    `example` is an input, or a tuple of them. `options` go to `torch.onnx.export`: for instance
    `dynamic_shapes`, `input_names` and `output_names`.
    """
    import torch

    arguments = example if isinstance(example, tuple) else (example,)
    # The exporter's optimiser would fold and rename weights.
    options = {"dynamo": True, "optimize": False, "verbose": False, **options}
    modes = {layer: layer.training for layer in module.modules()}
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "model.onnx"
        try:
            torch.onnx.export(module.eval(), arguments, path, **options)
        finally:
            for layer, mode in modes.items():
                layer.training = mode
        return load(path)
