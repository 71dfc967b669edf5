#!/usr/bin/env python3
"""Write tests/cases/loops: PyTorch's loops that slice, assign to parts of a tensor, or grow a list.

The expected outputs are ONNX Runtime's. With more rows, the cases are benchmarks.
"""

import argparse
from pathlib import Path

import onnxruntime
import torch
from casekit import export, write
from torch import Tensor
from torch.jit._script import script


class AssignRows(torch.nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        y = torch.zeros_like(x)
        for i in range(1, x.size(0)):
            y[i] = torch.tanh(y[i - 1] / 2 + x[i])
        return y


class AssignSlices(torch.nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        y = torch.zeros_like(x)
        for i in range(x.size(0) // 4):
            y[4 * i : 4 * i + 4] = torch.tanh(x[4 * i : 4 * i + 4])
        return y


class StackStates(torch.nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.layer = torch.nn.Linear(width, width)

    def forward(self, x: Tensor) -> Tensor:
        states = []
        state = torch.zeros_like(x[:1])
        for i in range(x.size(0)):
            state = torch.tanh(self.layer(state) + x[i : i + 1])
            states.append(state)
        return torch.stack(states)


class GrowTensor(torch.nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        y = x[:1]
        for i in range(1, x.size(0)):
            y = torch.cat([y, torch.tanh(y[-1:] / 2 + x[i : i + 1])])
        return y


class ReadLast(torch.nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        rows = [x[0]]
        for row in x.unbind(0):
            rows.append(torch.tanh(rows[-1] / 2 + row))
        return torch.stack(rows)


class KeepSome(torch.nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        rows = [x[0]]
        for i in range(x.size(0)):
            if bool(x[i].sum() > 0):
                rows.append(x[i] * 2)
        return torch.cat(rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--rows", type=int, nargs="+", default=[21, 2], help="of each data set")
    parser.add_argument("--width", type=int, default=12)
    options = parser.parse_args()
    torch.manual_seed(0)
    modules: dict[str, torch.nn.Module] = {
        "assign_rows": AssignRows(),
        "assign_slices": AssignSlices(),
        "stack_states": StackStates(options.width),
        "grow_tensor": GrowTensor(),
        "read_last": ReadLast(),
        "keep_some": KeepSome(),
    }
    for name, module in modules.items():
        inputs = [torch.randn(rows, options.width) for rows in options.rows]
        model = export(script(module.eval()), inputs[:1], dynamic_axes={"x0": {0: "rows"}})
        session = onnxruntime.InferenceSession(model.SerializeToString())
        recorded = [([x.numpy()], session.run(None, {"x0": x.numpy()})) for x in inputs]
        write(options.folder / name, model, *recorded)


if __name__ == "__main__":
    main()
