#!/usr/bin/env python3
"""Write tests/io/onnx/cases: what exporters write for lists and control flow, and rarer spellings.

The expected outputs are ONNX Runtime's.
"""

import argparse
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import torch
from casekit import Arrays, export, i64, parse, write
from operator_samples import floats
from torch import Tensor
from torch.jit._script import script

Case = tuple[str, onnx.ModelProto, Sequence[Arrays]]


class GrowingList(torch.nn.Module):
    def forward(self, x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        rows = []
        prefixes = []
        for i, row in enumerate(x.unbind(0)):
            rows.append(row * i)
            if bool(row.sum() > 0) or i == 0:
                prefixes.append(x[:, : i + 1])
        return torch.stack(rows, 1), torch.cat(prefixes, 1), prefixes[-1]


class Chunks(torch.nn.Module):
    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        pieces = x.split(2, dim=1)
        total = torch.zeros(x.size(0))
        for piece in pieces:
            total = total * 2 + piece.sum(1)
        return total, pieces[-1]


class NestedLoops(torch.nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.layer = torch.nn.Linear(4, 4)

    def forward(self, x: Tensor) -> Tensor:
        for i in range(x.size(0)):
            while bool(x.abs().max() > 0.5):
                x = x / 2
            if i % 2 == 0:
                x = torch.cat([x, self.layer(x[-1:])])
        return x


class PackedLstm(torch.nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.lstm = torch.nn.LSTM(3, 2, bidirectional=True)

    def forward(self, x: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
        packed, (hidden, _) = self.lstm(torch.nn.utils.rnn.pack_padded_sequence(x, lengths))
        return torch.nn.utils.rnn.pad_packed_sequence(packed)[0], hidden


class Indexing(torch.nn.Module):
    def forward(self, x: Tensor) -> tuple[Tensor, ...]:
        y = x.clone()
        y[y < 0] = 0.5
        y[:, 1:3] += x[:, :2]
        repeated = x.repeat_interleave(2, dim=0)
        return y, x[x > 0], repeated, x.roll(1, 1), x.sort(1)[0], x.diagonal(), x.flip(0).cumsum(1)


def exported() -> Iterator[Case]:
    matrices = [[floats(3, 4)], [floats(1, 4)], [floats(6, 4)]]
    wide = [[floats(2, 5)], [floats(3, 4)]]
    modules: list[tuple[str, torch.nn.Module, Sequence[Arrays]]] = [
        ("growing_list", script(GrowingList()), matrices),
        ("chunks", script(Chunks()), wide),
        ("nested_loops", script(NestedLoops()), matrices),
        ("indexing", Indexing(), wide),
        (
            "packed_lstm",
            PackedLstm(),
            [[floats(4, 2, 3), i64([4, 2])], [floats(2, 1, 3), i64([2])]],
        ),
    ]
    for name, module, data_sets in modules:
        axes = {"x0": {0: "rows", 1: "columns"}, "x1": {0: "columns"}}
        inputs = [torch.from_numpy(array) for array in data_sets[0]]
        yield name, export(module, inputs, dynamic_axes=axes), data_sets


SEQUENCES = """(float[n, m] x, int64 at) => (float[?, ?] a, float[?, ?] b, float[?, ?] c, int64 k) {
  columns = SplitToSequence<axis = 1>(x)
  inserted = SequenceInsert(columns, x, at)
  erased = SequenceErase(inserted)
  a = ConcatFromSequence<axis = -1>(erased)
  pair = SequenceConstruct(x, a)
  doubled = SequenceMap<body = twice (float[?, ?] item) => (float[?, ?] y) {
    y = Add(item, item)
  }>(pair)
  b = SequenceAt(doubled, at)
  rows = SplitToSequence<axis = 1, keepdims = 0>(x)
  c = ConcatFromSequence<axis = 0, new_axis = 1>(rows)
  k = SequenceLength(inserted)
}"""

SCAN = """(float[2] start, float[2, n] x) => (float[2] last, float[2, n] all) {
  last, all = Scan<num_scan_inputs = 1, scan_input_axes = [-1], scan_input_directions = [1],
                   scan_output_axes = [1], scan_output_directions = [1],
                   body = step (float[2] state, float[2] item) => (float[2] next, float[2] out) {
    scaled = Mul(state, start)
    next = Add(scaled, item)
    out = Neg(next)
  }>(start, x)
}"""

FUNCTIONS = """(float[n] x) => (float[n] y, float[n] z) {
  y = own.Twice<slope = 0.5>(x)
  floor = Constant<value_float = -0.1>()
  z = own.Leak(x, floor)
}
<domain: "own", opset_import: ["": 19, "own": 1]> Twice<slope>(a) => (b) {
  once = own.Leak<rate: float = @slope>(a)
  b = own.Leak<rate: float = @slope>(once)
}
<domain: "own", opset_import: ["": 19]> Leak<rate: float = 0.25>(a, low) => (b) {
  leaked = LeakyRelu<alpha: float = @rate>(a)
  b = Clip(leaked, low)
}"""

SAME_PADDING = """(float[1, 1, h, w] x)
  => (float[1, 2, ?, ?] a, float[1, 1, ?, ?] b, float[1, 1, ?, ?] c, int64[1, 1, ?, ?] i) {
  a = Conv<auto_pad = "SAME_LOWER", strides = [2, 3]>(x, weight)
  b = AveragePool<auto_pad = "SAME_UPPER", kernel_shape = [3, 2], strides = [2, 2]>(x)
  c, i = MaxPool<auto_pad = "SAME_LOWER", kernel_shape = [3, 3], strides = [2, 2]>(x)
}"""

ODD_CELLS = """(float[t, 2, 3] x, int32[2] lengths) => (float[t, 2, 2, 2] y, float[2, 2, 2] h) {
  y, h = GRU<hidden_size = 2, direction = "bidirectional", clip = 0.8,
             activations = ["HardSigmoid", "LeakyRelu", "Sigmoid", "Softsign"],
             activation_alpha = [0.3, 0.1], activation_beta = [0.4]>(x, w, r, , lengths)
}"""


def written() -> Iterator[Case]:
    yield "sequences", parse(SEQUENCES), [[floats(2, 3), i64(1)], [floats(3, 2), i64(-2)]]
    yield "scan_axes", parse(SCAN), [[floats(2), floats(2, 4)], [floats(2), floats(2, 1)]]
    functions = parse(FUNCTIONS)
    functions.opset_import.append(onnx.helper.make_opsetid("own", 1))
    yield "functions", functions, [[floats(8)]]
    images = [[floats(1, 1, 5, 6)], [floats(1, 1, 4, 7)]]
    yield "same_padding", parse(SAME_PADDING, weight=floats(2, 1, 3, 4)), images
    steps = [[floats(3, 2, 3), np.array([3, 1], np.int32)]]
    yield "odd_cells", parse(ODD_CELLS, w=floats(2, 6, 3), r=floats(2, 6, 2)), steps


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    torch.manual_seed(0)
    np.random.seed(0)
    for name, model, data_sets in [*exported(), *written()]:
        session = onnxruntime.InferenceSession(model.SerializeToString())
        names = [info.name for info in session.get_inputs()]
        recorded = [
            (inputs, session.run(None, dict(zip(names, inputs, strict=True))))
            for inputs in data_sets
        ]
        write(folder / name, model, *recorded)


if __name__ == "__main__":
    main()
