"""Write small models and their expected values in the ONNX test layout."""

import io
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import torch
from numpy.typing import ArrayLike, NDArray
from onnx import numpy_helper

Arrays = Sequence[NDArray[Any]]


def f32(values: ArrayLike, *shape: int) -> NDArray[np.float32]:
    array = np.asarray(values, np.float32)
    return array.reshape(shape) if shape else array


def i64(values: ArrayLike) -> NDArray[np.int64]:
    return np.asarray(values, np.int64)


def parse(text: str, opset: int = 19, **weights: NDArray[Any]) -> onnx.ModelProto:
    model = onnx.parser.parse_model(f'<ir_version: 9, opset_import: ["": {opset}]> g {text}')
    model.graph.initializer.extend(numpy_helper.from_array(w, name) for name, w in weights.items())
    return model


def export(
    module: torch.nn.Module, inputs: Sequence[torch.Tensor], **options: object
) -> onnx.ModelProto:
    file = io.BytesIO()
    options.setdefault("input_names", [f"x{i}" for i in range(len(inputs))])
    torch.onnx.export(module, tuple(inputs), file, opset_version=17, dynamo=False, **options)
    return onnx.load_from_string(file.getvalue())


def write(folder: Path, model: onnx.ModelProto, *data_sets: Sequence[Arrays]) -> None:
    """Each data set is (inputs, outputs) or (inputs, outputs, gradients)."""
    folder.mkdir(parents=True, exist_ok=True)
    onnx.checker.check_model(model)
    onnx.save(model, folder / "model.onnx")
    for n, data in enumerate(data_sets):
        (folder / f"test_data_set_{n}").mkdir(exist_ok=True)
        for kind, arrays in zip(("input", "output", "gradient"), data, strict=False):
            for k, array in enumerate(arrays):
                tensor = numpy_helper.from_array(np.asarray(array))
                onnx.save_tensor(tensor, str(folder / f"test_data_set_{n}" / f"{kind}_{k}.pb"))


def write_gradients(folder: Path, module: torch.nn.Module, *inputs: torch.Tensor) -> None:
    """Gradients of the output's sum: for the inputs, then the initializers in file order."""
    model = export(module.eval(), inputs, do_constant_folding=False)
    leaves = [x.clone().requires_grad_() for x in inputs]
    named = dict(module.named_parameters())
    y = module(*leaves)
    gradients = torch.autograd.grad(
        y.sum(), leaves + [named[w.name] for w in model.graph.initializer]
    )
    write(
        folder, model, [[t.detach().numpy() for t in group] for group in (leaves, [y], gradients)]
    )
