#!/usr/bin/env python3
"""Write the sample files in this folder with the formats' own libraries."""

from pathlib import Path
from typing import TypeVar

import numpy as np
import onnx
import torch
from onnx import TensorProto, helper, numpy_helper
from safetensors.torch import save_file

Message = TypeVar(
    "Message", onnx.ModelProto, onnx.GraphProto, onnx.NodeProto, onnx.ValueInfoProto, TensorProto
)
HERE = Path(__file__).parent
COUNTING = np.arange(24).reshape(2, 3, 4)
TYPES = [
    *("float32", "float64", "float16", "bfloat16", "int8", "int16", "int32", "int64"),
    *("uint8", "uint16", "uint32", "uint64", "bool"),
]


def write_numpy() -> None:
    for version in (1, 2, 3):
        with (HERE / f"version{version}.npy").open("wb") as file:
            np.lib.format.write_array(file, COUNTING.astype("float32"), (version, 0))
    np.save(HERE / "fortran_big_endian.npy", np.asfortranarray(COUNTING.astype(">i2")))
    np.save(HERE / "scalar.npy", np.float64(2.5))
    np.save(HERE / "empty.npy", np.zeros((0, 3), "uint8"))
    np.save(HERE / "strings.npy", np.array(["a"]))
    np.savez(HERE / "plain.npz", b=COUNTING[:1, :2, :3] + 1.0, a=COUNTING[:1, :2, :3] * 1.0)
    np.savez_compressed(HERE / "compressed.npz", COUNTING[:1, :2, :3] * 1.0, np.ones((1, 2, 3)))
    zeros = np.zeros(500_000, "float32")
    np.savez_compressed(HERE / "mixed.npz", x=np.array([1, 2], "float32"), zeros=zeros, words=["a"])


def write_torch() -> None:
    tensors = {name: torch.tensor([[0, 1, 100]]).to(getattr(torch, name)) for name in TYPES}
    tensors['é "😀"\n'] = torch.zeros(0)
    save_file(tensors, HERE / "types.safetensors", {"format": "pt"})
    torch.save({"weight": torch.ones(1)}, HERE / "checkpoint.pt")


def write_onnx() -> None:
    """Initializers in the typed fields, one in external data, and two sparse ones."""
    numbers = [1, 11, 10, 16, 3, 5, 6, 7, 2, 4, 12, 13, 9]
    tensors = [
        helper.make_tensor(name, number, [1, 3], [0, 1, 1 if name == "bool" else 100])
        for name, number in zip(TYPES, numbers, strict=True)
    ]
    tensors.append(helper.make_tensor("negative", TensorProto.INT8, [2], [-1, -128]))
    tensors.append(numpy_helper.from_array(COUNTING.astype("float32"), "external"))
    sparse = [
        helper.make_sparse_tensor(
            numpy_helper.from_array(np.array([5, 7], "float32"), name),
            numpy_helper.from_array(np.array(indices)),
            [2, 3],
        )
        for name, indices in (("flat", [1, 5]), ("coordinates", [[0, 1], [1, 2]]))
    ]
    graph = helper.make_graph([], "weights", [], [], tensors, sparse_initializer=sparse)
    (HERE / "weights.data").unlink(missing_ok=True)
    onnx.save(
        helper.make_model(graph),
        HERE / "weights.onnx",
        save_as_external_data=True,
        location="weights.data",
        size_threshold=0,
    )


def write_annotated() -> None:
    """y = (x @ w) * gain, with a default for gain, and notes wherever ONNX has room for them."""

    def noted(item: Message, name: str) -> Message:
        item.doc_string = f"about {name}"
        item.metadata_props.add(key="of", value=name)
        return item

    def value(name: str, shape: list[int | str]) -> onnx.ValueInfoProto:
        return noted(helper.make_tensor_value_info(name, TensorProto.FLOAT, shape), name)

    x = value("x", ["n", 2])
    x.type.denotation = "TENSOR"
    x.type.tensor_type.shape.dim[0].denotation = "DATA_BATCH"
    nodes = [
        noted(helper.make_node("MatMul", ["x", "w"], ["p"], "product"), "product"),
        helper.make_node("Mul", ["p", "gain"], ["y"]),
    ]
    tensors = [
        helper.make_tensor("labels", TensorProto.STRING, [2], [b"cat", b"dog"]),
        noted(helper.make_tensor("w", TensorProto.FLOAT, [2, 1], [1, 2]), "tensor w"),
        helper.make_tensor("gain", TensorProto.FLOAT, [], [1]),
    ]
    inputs, outputs = [value("gain", []), x], [value("y", ["n", 1])]
    graph = helper.make_graph(
        nodes, "annotated", inputs, outputs, tensors, value_info=[value("w", [2, 1])]
    )
    model = helper.make_model(
        noted(graph, "graph"),
        opset_imports=[helper.make_opsetid("", 21)],
        ir_version=10,
        domain="org.example",
        model_version=7,
    )
    onnx.save(noted(model, "model"), HERE / "annotated.onnx")


if __name__ == "__main__":
    write_numpy()
    write_torch()
    write_onnx()
    write_annotated()
