"""Streams PyTorch exports with `tenon stream`, and compares them with PyTorch on the whole signal.

    streaming.py TENON FOLDER [NAME...]

Each model is exported by both exporters, with an open and with a fixed length, into FOLDER, unless
it is already there. The streamed file is run by `tenon run` and, block by block, by ONNX Runtime.
"""

import re
import subprocess
import sys
import warnings
from collections.abc import Callable
from pathlib import Path

import numpy as np
import numpy.typing as npt
import onnxruntime
import torch
from torch import Tensor, nn
from torch.nn import functional

Samples = npt.NDArray[np.float32]
BLOCK = 64
EXPORTED_LENGTH = 512
LENGTH = 1024


class Apply(nn.Module):
    """A function of the signal and some layers."""

    def __init__(self, function: Callable[..., Tensor], *layers: nn.Module) -> None:
        super().__init__()
        self.function = function
        self.layers = nn.ModuleList(layers)

    def forward(self, x: Tensor) -> Tensor:
        return self.function(x, *self.layers)


def causal(inputs: int, outputs: int, taps: int, stride: int = 1, dilation: int = 1) -> nn.Module:
    padding = nn.ConstantPad1d(((taps - 1) * dilation + 1 - stride, 0), 0)
    return nn.Sequential(padding, nn.Conv1d(inputs, outputs, taps, stride, dilation=dilation))


def upward(inputs: int, outputs: int, stride: int) -> nn.Module:
    layer = nn.ConvTranspose1d(inputs, outputs, 2 * stride, stride)
    return Apply(lambda x, up: up(x)[..., :-stride], layer)


def residual(*layers: nn.Module) -> nn.Module:
    return Apply(lambda x, inner: x + inner(x), nn.Sequential(*layers))


def channels_last(layer: nn.Module) -> nn.Module:
    def run(x: Tensor, inner: nn.Module) -> Tensor:
        y = inner(x.transpose(1, 2))
        steps: Tensor = y[0] if isinstance(y, tuple) else y
        return steps.transpose(1, 2)

    return Apply(run, layer)


def codec() -> nn.Module:
    """Three strides down to a GRU, and three transposed convolutions back up."""

    def unit(width: int) -> nn.Module:
        return residual(
            nn.ELU(), causal(width, width // 2, 3), nn.ELU(), nn.Conv1d(width // 2, width, 1)
        )

    stages = [(16, 2), (32, 2), (64, 4)]
    layers = [causal(1, 16, 7)]
    for width, stride in stages:
        layers += [unit(width), nn.ELU(), causal(width, 2 * width, 2 * stride, stride)]
    layers.append(residual(channels_last(nn.GRU(128, 128, batch_first=True))))
    for width, stride in reversed(stages):
        layers += [nn.ELU(), upward(2 * width, width, stride), unit(width)]
    return nn.Sequential(*layers, nn.ELU(), causal(16, 1, 7))


def u_net() -> nn.Module:
    """It looks ahead, and its two paths have unequal delays."""

    def run(x: Tensor, first: nn.Module, deep: nn.Module, last: nn.Module) -> Tensor:
        skip = first(x)
        y: Tensor = last(torch.cat([skip, deep(skip)], 1))
        return y

    deep = nn.Sequential(
        nn.MaxPool1d(3, 2, 1),
        nn.Conv1d(4, 6, 4, 2, 1),
        nn.BatchNorm1d(6),
        channels_last(nn.LSTM(6, 5, 2, batch_first=True)),
        nn.ConvTranspose1d(5, 4, 3, 2, 1, output_padding=1),
        nn.AvgPool1d(3, 1, 1, count_include_pad=False),
        nn.Upsample(scale_factor=2),
    )
    return Apply(run, nn.Conv1d(1, 4, 5, padding="same"), deep, nn.Conv1d(8, 1, 3, padding=1))


def gated() -> nn.Module:
    """Padding that is chopped off, crops by computed lengths, and a sum that starts as zeros."""

    def run(x: Tensor, wide: nn.Module, valid: nn.Module, norm: nn.Module) -> Tensor:
        y = functional.glu(wide(x)[..., : x.shape[-1]], 1)
        z = norm(valid(y))
        shifted = torch.cat([torch.zeros_like(z[..., :2]), z[..., :-2]], -1)
        total: Tensor = torch.zeros_like(z) + y[..., -z.shape[-1] :] + shifted.softmax(1)
        return total

    wide = nn.Conv1d(1, 8, 3, padding=8, dilation=4)
    return Apply(run, wide, nn.Conv1d(4, 4, 5, groups=2), channels_last(nn.LayerNorm(4)))


def shuffled() -> nn.Module:
    """Other kinds of padding, framing, and upsampling by rearranging."""

    def run(x: Tensor, first: nn.Module, second: nn.Module, third: nn.Module) -> Tensor:
        y = first(functional.pad(x, (4, 0), mode="reflect"))
        y = second(functional.pad(y, (2, 0), mode="replicate"))
        y = y.reshape(1, 2, 2, -1).transpose(2, 3).reshape(1, 2, -1)
        frames = y.repeat_interleave(2, -1).reshape(1, 2, -1, 8)
        z: Tensor = third(frames)
        return z.reshape(1, 3, -1)

    third = nn.Sequential(nn.Conv2d(2, 3, 3, padding=1), nn.PReLU(3), nn.Linear(8, 2))
    return Apply(run, nn.Conv1d(1, 4, 5), nn.Conv1d(4, 4, 4, 2), third)


def amplifier() -> nn.Module:
    lstm = channels_last(nn.LSTM(1, 16, batch_first=True))
    return residual(lstm, channels_last(nn.Linear(16, 1)))


def wavenet() -> nn.Module:
    """Two stacks of ten dilated layers, of 16 and 8 channels. Each layer also sees the signal."""

    def stack(inputs: int, width: int, outputs: int) -> nn.Module:
        def run(
            state: tuple[Tensor, Tensor, Tensor],
            first: nn.Module,
            last: nn.Module,
            *parts: nn.Module,
        ) -> tuple[Tensor, Tensor, Tensor]:
            signal, y, skips = state
            y = first(y)
            for dilated, from_signal, mixing in zip(
                parts[::3], parts[1::3], parts[2::3], strict=True
            ):
                gate = torch.tanh(dilated(y) + from_signal(signal))
                y, skips = y + mixing(gate), skips + gate
            return signal, y, last(skips)

        layers: list[nn.Module] = [
            nn.Conv1d(inputs, width, 1, bias=False),
            nn.Conv1d(width, outputs, 1),
        ]
        for level in range(10):
            layers.append(causal(width, width, 3, dilation=1 << level))
            layers += [nn.Conv1d(1, width, 1, bias=False), nn.Conv1d(width, width, 1)]
        return Apply(run, *layers)

    return Apply(lambda x, wide, thin: thin(wide((x, x, 0)))[2], stack(1, 16, 8), stack(16, 8, 1))


MODELS = {make.__name__: make for make in [wavenet, codec, u_net, gated, shuffled, amplifier]}


def export(model: nn.Module, path: Path, is_dynamo: bool, is_open: bool) -> None:
    x = torch.randn(1, 1, EXPORTED_LENGTH if is_open else LENGTH)
    shapes = ({2: torch.export.Dim.AUTO},) if is_open and is_dynamo else None
    axes = {"x": {2: "time"}} if is_open and not is_dynamo else None
    torch.onnx.export(
        model,
        (x,),
        path,
        input_names=["x"],
        dynamo=is_dynamo,
        dynamic_shapes=shapes,
        dynamic_axes=axes,
        external_data=False,
        verbose=False,
    )


def run_in_onnx_runtime(path: Path, x: Samples) -> Samples:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    session = onnxruntime.InferenceSession(path, options)
    ports = session.get_inputs()
    types = {"tensor(float)": np.float32, "tensor(int64)": np.int64}
    state = [np.zeros(port.shape, types[port.type]) for port in ports[1:]]
    blocks = []
    for block in np.split(x, LENGTH // BLOCK, -1):
        y, *state = session.run(
            None, {p.name: v for p, v in zip(ports, [block, *state], strict=True)}
        )
        blocks.append(y)
    return np.concatenate(blocks, -1)


def check(tenon: str, path: Path, x: Samples, expected: Samples) -> bool:
    streamed = path.with_suffix(".streamed.onnx")
    folder = path.parent
    np.save(folder / "x.npy", x)
    report = ""
    for call in (
        ["stream", path, "-o", streamed, "--axis", "x:2", "--block", BLOCK],
        ["run", streamed, "-i", folder / "x.npy", "-o", folder],
    ):
        done = subprocess.run([tenon, *map(str, call)], capture_output=True, text=True, check=False)
        if done.returncode != 0:
            print(path.name, done.stderr.strip())
            return False
        report += done.stdout
    delay = int(re.findall(r"delay (\d+)", report)[0])
    errors = []
    for y in np.load(folder / "output_0.npy"), run_in_onnx_runtime(streamed, x):
        count = min(y.shape[-1] - delay, expected.shape[-1])
        errors.append(np.abs(y[..., delay : delay + count] - expected[..., :count]).max())
    print(f"{path.name}: delay {delay}; error in Tenon {errors[0]:.0e}, in ORT {errors[1]:.0e}")
    return bool(np.max(errors) < 1e-4)


def main() -> None:
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    warnings.simplefilter("ignore")
    folder = Path(sys.argv[2])
    folder.mkdir(exist_ok=True)
    results = []
    for name in sys.argv[3:] or MODELS:
        torch.manual_seed(0)
        model = MODELS[name]().eval()
        x = torch.randn(1, 1, LENGTH)
        expected = model(x).detach().numpy()
        for exporter in "legacy", "dynamo":
            for length in "open", "fixed":
                path = folder / f"{name}_{exporter}_{length}.onnx"
                try:
                    if not path.exists():
                        export(model, path, exporter == "dynamo", length == "open")
                except torch.onnx.OnnxExporterError:
                    print(path.name, "is more than PyTorch can export")
                    continue
                results.append(check(sys.argv[1], path, x.numpy(), expected))
    sys.exit(0 if all(results) else 1)


if __name__ == "__main__":
    main()
