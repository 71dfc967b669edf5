#!/usr/bin/env python3
"""Write tests/cases/fused: ONNX Runtime's own operators, over their attributes and optional inputs.

The expected outputs are ONNX Runtime's, with its optimisations off. For operators that it has only
on a GPU, they are PyTorch's.
"""

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
import torch
from casekit import Arrays, i64, write
from numpy.typing import NDArray
from onnx import helper
from torch.nn import functional

Array = NDArray[Any]
dice = np.random.default_rng(0)


def reals(*shape: int) -> Array:
    return dice.standard_normal(shape).astype(np.float32)


def i32(values: object) -> Array:
    return np.asarray(values, np.int32)


class Case:
    """Nodes side by side. Every operand is an input of the model, and every result an output."""

    def __init__(self, open_axes: bool = False) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.inputs: list[Array] = []
        self.declared: list[onnx.ValueInfoProto] = []
        self.expected: list[Array] = []
        self.open_axes = open_axes

    def name_of(self, array: Array | None) -> str:
        if array is None:
            return ""
        for k, known in enumerate(self.inputs):
            if known is array:
                return f"x{k}"
        name = f"x{len(self.inputs)}"
        shape: list[int | None] = list(array.shape)
        if self.open_axes and array.ndim > 2:
            shape[0] = shape[-2] = None
        kind = helper.np_dtype_to_tensor_dtype(array.dtype)
        self.inputs.append(array)
        self.declared.append(helper.make_tensor_value_info(name, kind, shape))
        return name

    def add(
        self, kind: str, *operands: Array | None, results: Sequence[int] = (0,), **options: object
    ) -> None:
        stem = f"{kind}_{len(self.nodes)}"
        outputs = [f"{stem}_{k}" if k in results else "" for k in range(max(results) + 1)]
        node = helper.make_node(kind, [self.name_of(x) for x in operands], outputs)
        node.domain = "com.microsoft"
        node.attribute.extend(helper.make_attribute(key, value) for key, value in options.items())
        self.nodes.append(node)

    def expect(self, *results: torch.Tensor) -> None:
        self.expected += [result.numpy() for result in results]

    def save(self, folder: Path) -> None:
        names = [name for node in self.nodes for name in node.output if name]
        outputs = [helper.make_empty_tensor_value_info(name) for name in names]
        opsets = [helper.make_opsetid("", 21), helper.make_opsetid("com.microsoft", 1)]
        graph = helper.make_graph(self.nodes, folder.name, self.declared, outputs)
        model = helper.make_model(graph, opset_imports=opsets, ir_version=10)
        results: Arrays = self.expected or self.run(model)
        for output, result in zip(model.graph.output, results, strict=True):
            kind = helper.np_dtype_to_tensor_dtype(result.dtype)
            output.CopyFrom(helper.make_tensor_value_info(output.name, kind, [None] * result.ndim))
        write(folder, model, (self.inputs, results))

    def run(self, model: onnx.ModelProto) -> Arrays:
        options = onnxruntime.SessionOptions()
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        session = onnxruntime.InferenceSession(model.SerializeToString(), options)
        results: Arrays = session.run(None, {f"x{k}": x for k, x in enumerate(self.inputs)})
        return results


def activations_and_products() -> Case:
    case = Case()
    x, bias = 3 * reals(2, 3, 4), reals(4)
    case.add("Gelu", x)
    case.add("BiasGelu", x, bias)
    case.add("FastGelu", x)
    case.add("FastGelu", x, bias)
    case.add("QuickGelu", x)
    case.add("QuickGelu", x, alpha=1.0)
    square = reals(3, 2, 3, 3)
    case.add("FusedMatMul", x, bias, alpha=0.5, transB=1)
    case.add("TransposeMatMul", x, x, transA=1)
    case.add("FusedMatMul", square, square, transB=1, alpha=-2.0)
    case.add("FusedMatMul", square, square, transBatchA=1, transBatchB=1, transA=1)
    case.add("FusedMatMul", square, reals(2, 3, 2, 3), transBatchA=1, transB=1)
    a, b = reals(3, 4), reals(4, 4)
    for name in ("Relu", "Tanh", "Sigmoid", "Softplus", "Softsign"):
        case.add("FusedGemm", a, b, bias, activation=name, transB=1, alpha=0.5, beta=2.0)
    for name in ("LeakyRelu", "Elu", "ThresholdedRelu"):
        case.add("FusedGemm", a, b, activation=name, activation_alpha=0.3)
    case.add("FusedGemm", a, b, activation="HardSigmoid", activation_alpha=0.3, activation_beta=0.4)
    case.add("FusedGemm", a, b, activation="Selu", activation_alpha=1.5, activation_gamma=1.1)
    image, filters = reals(1, 2, 4, 4), reals(4, 2, 2, 2)
    case.add("FusedConv", image, filters, activation="Relu", strides=[2, 1], pads=[1, 0, 0, 1])
    case.add("FusedConv", image, filters, bias, reals(1, 4, 3, 3), activation="Tanh")
    for name, given in (("LeakyRelu", [0.2]), ("Clip", [-0.5, 1.0]), ("HardSigmoid", [0.3, 0.4])):
        case.add("FusedConv", image, filters, bias, activation=name, activation_params=given)
    return case


def norms_and_embeddings() -> Case:
    case = Case(open_axes=True)
    x, skip, scale, shift, bias = reals(2, 3, 4), reals(2, 3, 4), reals(4), reals(4), reals(4)
    case.add("SkipLayerNormalization", x, skip, scale)
    case.add("SkipLayerNormalization", x, reals(3, 4), scale, shift, epsilon=0.1)
    case.add("SkipLayerNormalization", x, reals(1, 3, 4), scale, None, bias, results=(0, 3))
    case.add("SkipLayerNormalization", x, skip, scale, shift, bias, results=(0, 1, 2, 3))
    halves = [each.astype(np.float16) for each in (x, skip, scale, shift)]
    case.add("SkipLayerNormalization", *halves, results=(0, 3))
    case.add("SkipSimplifiedLayerNormalization", x / 1000, skip / 1000, scale)
    case.add("SkipSimplifiedLayerNormalization", x, skip, scale, bias, results=(0, 1, 2, 3))
    ids, segments = i32([[4, 0, 2], [1, 1, 3]]), i32([[0, 0, 1], [0, 1, 1]])
    mask, words, places, kinds = i32([[1, 1, 1], [1, 0, 0]]), reals(5, 4), reals(6, 4), reals(2, 4)
    full = (ids, segments, words, places, kinds, scale, shift)
    case.add("EmbedLayerNormalization", *full, mask, results=(0, 1, 2), epsilon=0.01)
    case.add("EmbedLayerNormalization", *full, None, i32([[5, 3, 0]]), results=(0, 1))
    case.add(
        "EmbedLayerNormalization", ids, None, words, places, None, scale, shift, results=(0, 1)
    )
    tables = [dice.integers(0, 256, each.shape).astype(np.uint8) for each in full[2:]]
    scales = [np.asarray(0.01 * k, np.float32) for k in range(1, 6)]
    zero_points = [np.asarray(100 + k, np.uint8) for k in range(5)]
    operands = (ids, segments, *tables, mask, *scales, *zero_points)
    case.add("QEmbedLayerNormalization", *operands, results=(0, 1))
    return case


def channels_last() -> Case:
    case = Case()
    image = dice.integers(0, 256, (1, 4, 5, 3)).astype(np.uint8)
    filters = dice.integers(-63, 64, (2, 3, 2, 2)).astype(np.int8)
    scale, zero = np.asarray(0.007, np.float32), np.asarray(120, np.uint8)
    operands = (image, scale, zero, filters, scale, np.zeros((), np.int8), scale, zero, i32([5, 9]))
    case.add("QLinearConv", *operands, channels_last=1, pads=[1, 0, 0, 1])
    case.add("NhwcMaxPool", image, kernel_shape=[2, 3], strides=[2, 1], pads=[0, 1, 1, 1])
    return case


def attention() -> Case:
    case = Case(open_axes=True)
    x, weight, bias, added = reals(2, 3, 4), reals(4, 12), reals(12), reals(1, 2, 3, 3)
    padding, pairs = (
        i32([[1, 1, 0], [0, 1, 1]]),
        i32(dice.integers(0, 2, (2, 3, 3)) | np.eye(3, dtype=int)),
    )
    for mask in (None, i32([3, 1]), i32([3, 2, 1, 0]), padding, pairs):
        case.add("Attention", x, weight, bias, mask, num_heads=2)
    case.add(
        "Attention", x, weight, bias, padding, None, added, num_heads=2, mask_filter_value=-2.0
    )
    case.add("Attention", x, weight, bias, i32([0, 2]), num_heads=2, scale=0.3)
    case.add("Attention", x, weight, bias, padding, num_heads=2, unidirectional=1)
    case.add("Attention", x, weight, bias, num_heads=2, qkv_hidden_sizes=[2, 2, 8])
    past, longer = reals(2, 2, 2, 2, 2), i32([[1, 1, 1, 1, 1], [0, 1, 1, 1, 1]])
    for flag in (0, 1):
        operands = (x, weight, bias, longer, past)
        case.add("Attention", *operands, num_heads=2, unidirectional=flag, results=(0, 1))

    kind, key, value = "MultiHeadAttention", reals(2, 3, 4), reals(2, 3, 4)
    for mask in (None, i32([3, 1]), padding, pairs):
        case.add(kind, x, key, value, bias, mask, added, num_heads=2)
    case.add(kind, x, key, value, num_heads=2, unidirectional=1, scale=0.3, results=(0, 1, 2))
    case.add(kind, x, reals(2, 5, 4), reals(2, 5, 6), reals(14), longer, num_heads=2)
    past_key, past_value = reals(2, 2, 2, 2), reals(2, 2, 2, 2)
    case.add(kind, x, past_key, past_value, bias, num_heads=2)
    for flag in (0, 1):
        cached = (x, key, value, bias, longer, None, past_key, past_value)
        case.add(kind, *cached, num_heads=2, unidirectional=flag, results=(0, 1, 2))
    for queries in (x, reals(2, 1, 4)):
        case.add(kind, queries, reals(2, 5, 4), reals(2, 5, 4), num_heads=2, unidirectional=1)
    return case


def rotary() -> Case:
    case = Case(open_axes=True)
    x, positions = reals(2, 3, 8), i64([[0, 4, 2], [5, 1, 1]])
    tables, narrow = (reals(6, 2), reals(6, 2)), (reals(6, 1), reals(6, 1))
    for flag in (0, 1):
        case.add("RotaryEmbedding", x, positions, *tables, interleaved=flag)
        case.add("RotaryEmbedding", reals(2, 2, 3, 4), i64([2]), *tables, interleaved=flag)
        options = {"num_heads": 2, "rotary_embedding_dim": 2, "interleaved": flag}
        case.add("RotaryEmbedding", x, positions, *narrow, results=(0,), **options)
    return case


def grouped_queries(open_axes: bool) -> Case:
    case = Case(open_axes)
    tables = reals(9, 8), reals(9, 8)
    made: dict[tuple[int, ...], Array] = {}

    def shared(*shape: int) -> Array:
        return made.setdefault(shape, reals(*shape))

    def add(
        tokens: int, past: int, lengths: list[int], *more: Array | None, **options: object
    ) -> None:
        batch = len(lengths)
        new: list[Array | None] = [shared(batch, tokens, 64), shared(batch, tokens, 32)]
        new.append(shared(batch, tokens, 32)[..., ::-1].copy())
        if options.pop("packed", False):
            new = [shared(batch, tokens, 128), None, None]
        cache = shared(batch, 2, past, 16)
        operands = (*new, cache, cache, i32(lengths) - 1, i32(max(lengths)), *more)
        options |= {"num_heads": 4, "kv_num_heads": 2}
        case.add("GroupQueryAttention", *operands, results=(0, 1, 2), **options)

    add(2, 0, [2, 2], *tables, do_rotary=1)
    add(1, 3, [4, 2], *tables, do_rotary=1, rotary_interleaved=1)
    add(1, 3, [2], *tables, i64([[7]]), do_rotary=1, packed=True)
    add(2, 3, [5], local_window_size=2, scale=0.1)
    if not open_axes:
        add(2, 3, [2], softcap=0.5)
        add(1, 3, [4], None, None, None, reals(1, 4, 1, 4), reals(4))
        add(1, 3, [4], smooth_softmax=1)
        add(2, 0, [2], causal=0)
    return case


def recurrent_layers() -> Case:
    case = Case(open_axes=False)
    x, bias = reals(2, 3, 5), reals(3)
    for taps in (3, 10):
        operands = (x, reals(3, 1, taps), bias, reals(2, 3, taps - 1))
        case.add("CausalConvWithState", *operands, activation="silu", results=(0, 1))
    gates = (-abs(reals(1, 3, 2)), abs(reals(1, 3, 2)))
    tokens = (reals(1, 3, 8), reals(1, 3, 4), reals(1, 3, 6), reals(1, 2, 2, 3))
    case.add("LinearAttention", *tokens, *gates, q_num_heads=4, kv_num_heads=2, results=(0, 1))
    return case


def for_gpus() -> Case:
    case = Case()
    x, skip, bias, scale = (torch.from_numpy(reals(*s)) for s in [(2, 2, 3, 4)] * 2 + [(4,)] * 2)
    arrays = [each.numpy() for each in (x, skip, bias, scale)]
    case.add("BiasAdd", arrays[0][0], arrays[2], arrays[1][0])
    case.expect(x[0] + bias + skip[0])
    case.add("BiasSplitGelu", arrays[0][0], arrays[2])
    left, right = (x[0] + bias).chunk(2, -1)
    case.expect(left * functional.gelu(right))
    case.add("BiasSoftmax", arrays[0], arrays[1][:, :1, :1], axis=3, is_inner_broadcast=1)
    case.add("BiasSoftmax", arrays[0], arrays[1][0], axis=2, is_inner_broadcast=0)
    case.expect((x + skip[:, :1, :1]).softmax(3), (x + skip[0]).flatten(2).softmax(2).view_as(x))
    matrix, filters = torch.from_numpy(reals(4, 4)), torch.from_numpy(reals(4, 2, 2, 4))
    case.add("GemmFastGelu", arrays[0], matrix.numpy(), arrays[2])
    case.expect(functional.gelu(x @ matrix + bias, approximate="tanh"))
    case.add("NhwcConv", arrays[0], filters.numpy(), arrays[2])
    case.expect(functional.conv2d(x.movedim(3, 1), filters.movedim(3, 1), bias).movedim(1, 3))

    def normalized(values: torch.Tensor) -> torch.Tensor:
        return functional.group_norm(values.movedim(3, 1), 2, scale, bias).movedim(1, 3)

    case.add("GroupNorm", arrays[0], arrays[3], arrays[2], groups=2, activation=1)
    operands = (arrays[0], arrays[3], arrays[2], arrays[1][:, 0, 0], arrays[2])
    case.add("SkipGroupNorm", *operands, groups=2, activation=0, results=(0, 1))
    total = x + skip[:, :1, :1] + bias
    case.expect(functional.silu(normalized(x)), normalized(total), total)
    return case


def main() -> None:
    if len(sys.argv) != 2:
        sys.exit(f"{__doc__}\nUsage: fused_cases.py OUT_DIR")
    cases = {
        "activations_and_products": activations_and_products(),
        "norms_and_embeddings": norms_and_embeddings(),
        "channels_last": channels_last(),
        "attention": attention(),
        "rotary": rotary(),
        "grouped_queries": grouped_queries(False),
        "grouped_queries_of_any_size": grouped_queries(True),
        "recurrent_layers": recurrent_layers(),
        "for_gpus": for_gpus(),
    }
    for name, case in cases.items():
        case.save(Path(sys.argv[1]) / name)


if __name__ == "__main__":
    main()
