#!/usr/bin/env python3
"""Write tests/cases/bags: `EmbeddingBag` in every form, from both of PyTorch's exporters.

The expected outputs are PyTorch's.
"""

import sys
from pathlib import Path

import onnx
import torch
from casekit import export, write
from torch import Tensor, nn


class Bags(nn.Module):
    """The TorchScript exporter refuses a `padding_idx`, and has no zeros for an empty maximum."""

    def __init__(self, is_default_exporter: bool) -> None:
        super().__init__()
        forms = [("sum", False, None), ("mean", False, None), ("mean", True, None)]
        padded = [("sum", True, 2), ("mean", False, 2), ("max", False, 0)]
        more = [("max", False, None), ("max", True, None), *padded] if is_default_exporter else []
        self.bags = nn.ModuleList(
            nn.EmbeddingBag(6, 3, mode=mode, include_last_offset=last, padding_idx=padding)
            for mode, last, padding in [*forms, *more]
        )
        self.square = nn.EmbeddingBag(6, 3, mode="max")

    def forward(self, ids: Tensor, offsets: Tensor, weights: Tensor, rows: Tensor) -> Tensor:
        results = [
            bag(
                ids,
                offsets if bag.include_last_offset else offsets[:-1],
                weights if bag.mode == "sum" else None,
            )
            for bag in self.bags
        ]
        return torch.cat([*results, self.square(rows)], 1)


def data_set(sizes: list[int]) -> list[Tensor]:
    offsets = torch.tensor([0, *sizes]).cumsum(0)
    ids = torch.randint(6, (sum(sizes),))
    return [ids, offsets, torch.randn(len(ids)), torch.randint(6, (len(sizes), 3))]


def without_notes(graph: onnx.GraphProto) -> None:
    del graph.value_info[:]
    for node in graph.node:
        del node.metadata_props[:]
        for attribute in node.attribute:
            if attribute.HasField("g"):
                without_notes(attribute.g)


def exported(module: nn.Module, inputs: list[Tensor], is_default_exporter: bool) -> onnx.ModelProto:
    if not is_default_exporter:
        return export(module, inputs, dynamic_axes={f"x{i}": {0: f"n{i}"} for i in range(4)})
    shapes = tuple({0: torch.export.Dim.DYNAMIC} for _ in inputs)
    program = torch.onnx.export(module, tuple(inputs), dynamic_shapes=shapes, verbose=False)
    assert program is not None
    model: onnx.ModelProto = program.model_proto
    without_notes(model.graph)
    return model


def main() -> None:
    if len(sys.argv) != 2:
        sys.exit(f"{__doc__}\nUsage: bag_cases.py OUT_DIR")
    torch.manual_seed(0)
    data_sets = [data_set(sizes) for sizes in ([2, 5, 1, 3], [0, 3, 0, 4, 1, 0], [1])]
    for name, is_default in (("default_exporter", True), ("torchscript_exporter", False)):
        module = Bags(is_default).eval()
        recorded = [
            ([x.numpy() for x in inputs], [module(*inputs).detach().numpy()])
            for inputs in data_sets
        ]
        write(Path(sys.argv[1]) / name, exported(module, data_sets[0], is_default), *recorded)


if __name__ == "__main__":
    main()
