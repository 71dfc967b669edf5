#!/usr/bin/env python3
"""Check `tenon grad` against PyTorch and ONNX Runtime, and time it beside them, on one thread.

Each model is exported as it is, batch norms included, and differentiated by all its parameters
with random weights on the output. Errors are relative to the norm of each gradient, against
PyTorch in float64. In float32 a rounding that flips one ReLU moves every gradient before it, so
PyTorch's own error is shown for scale, and the sharp check is of the model exported in float64.
Memory is the peak that a run adds to a fresh process, with the weights. `cnn` is one AdamW step of
the Fashion-MNIST network, on 64 images. Each time is the least of the rounds' medians.
"""

import argparse
import copy
import ctypes
import json
import multiprocessing
import re
import statistics
import subprocess
import sys
import tempfile
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
import torch
from compare import Run, load_onnxruntime, time_peer
from numpy.typing import NDArray
from torch import Tensor, nn

sys.path.append(str(Path(__file__).resolve().parents[1] / "tools/models"))
from zoo import MODELS

Arrays = list[NDArray[Any]]

# Tenon's error may be this, or three times PyTorch's own if that is more.
TOLERANCE = 1e-3
FLOAT64_TOLERANCE = 1e-7  # ONNX keeps attributes such as epsilon in float32

PACKING = {"packed at load": [], "packed in each run": ["--no-prepack"]}


def make_model(name: str) -> tuple[nn.Module, Tensor, Tensor]:
    """The network, its input, and the weights of its output."""
    torch.manual_seed(0)
    net, (image,) = MODELS[name]()
    with torch.no_grad():
        # The exporter merges parameters that are equal, as fresh biases and scales are.
        for weight in net.parameters():
            weight += 1e-3 * torch.randn_like(weight)
        return net.eval(), image, torch.randn_like(net(image))


def backward(net: nn.Module, image: Tensor, cotangent: Tensor) -> tuple[Tensor, ...]:
    return tuple(torch.autograd.grad(net(image), list(net.parameters()), cotangent))


def worst_error(actual: Arrays, expected: Arrays) -> float:
    """A gradient that is zero but for rounding is measured against the others."""
    floor = 1e-3 * statistics.median(float(np.linalg.norm(wanted)) for wanted in expected)
    return max(
        float(np.linalg.norm(got - wanted)) / max(float(np.linalg.norm(wanted)), floor)
        for got, wanted in zip(actual, expected, strict=True)
    )


def resident_megabytes(field: str) -> float:
    status = Path("/proc/self/status").read_text()
    return int(re.findall(rf"{field}:\s*(\d+)", status)[0]) / 1024


def pytorch_megabytes(name: str) -> float:
    torch.set_num_threads(1)
    net, image, cotangent = make_model(name)
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")
    before = resident_megabytes("VmRSS")
    backward(net, image, cotangent)
    weights = sum(weight.nbytes for weight in net.parameters()) / 2**20
    return resident_megabytes("VmHWM") - before + weights


def peak_megabytes(command: list[str]) -> float:
    timed = ["/usr/bin/time", "--format", "%M", *command]
    return int(subprocess.run(timed, check=True, capture_output=True).stderr.split()[-1]) / 1024


class Comparison:
    def __init__(
        self, name: str, folder: Path, tenon: Path, dtype: torch.dtype = torch.float32
    ) -> None:
        self.name, self.folder, self.tenon = name, folder, str(tenon)
        net, image, cotangent = make_model(name)
        self.net, self.image, self.cotangent = net.to(dtype), image.to(dtype), cotangent.to(dtype)
        self.model, self.gradient = folder / "model.onnx", folder / "gradient.onnx"
        torch.onnx.export(
            self.net,
            (self.image,),
            self.model,
            opset_version=17,
            do_constant_folding=False,
            dynamo=False,
        )
        names = ",".join(parameter for parameter, _ in self.net.named_parameters())
        self.call("grad", self.model, "-o", self.gradient, "--wrt", names, "--cotangent")
        self.inputs = [self.image.numpy(), self.cotangent.numpy()]
        self.arguments = [str(self.gradient), "--threads", "1"]
        for i, array in enumerate(self.inputs):
            np.save(folder / f"input_{i}.npy", array)
            self.arguments += ["-i", str(folder / f"input_{i}.npy")]

    def call(self, *arguments: str | Path) -> bytes:
        return subprocess.run([self.tenon, *arguments], check=True, stdout=subprocess.PIPE).stdout

    def tenon_gradients(self) -> Arrays:
        self.call("run", *self.arguments, "-o", self.folder)
        count = len(list(self.net.parameters()))
        return [np.load(self.folder / f"output_{i + 1}.npy") for i in range(count)]

    def check(self) -> bool:
        wide = copy.deepcopy(self.net).double()
        exact = [g.numpy() for g in backward(wide, self.image.double(), self.cotangent.double())]
        pytorch = [g.numpy() for g in backward(self.net, self.image, self.cotangent)]
        tenon = self.tenon_gradients()
        with tempfile.TemporaryDirectory() as scratch:
            in_float64 = Comparison(self.name, Path(scratch), Path(self.tenon), torch.float64)
            sharp = worst_error(in_float64.tenon_gradients(), exact)
        onnx.checker.check_model(self.gradient, full_check=True)
        session = onnxruntime.InferenceSession(self.gradient)
        feeds = dict(zip((info.name for info in session.get_inputs()), self.inputs, strict=True))
        own, ours, saved = (
            worst_error(result, exact) for result in (pytorch, tenon, session.run(None, feeds)[1:])
        )
        print(
            f"{self.name}: worst error of {len(exact)} gradients: Tenon {ours:.1e}, "
            f"ONNX Runtime on the saved graph {saved:.1e}, PyTorch {own:.1e}; "
            f"Tenon in float64 {sharp:.1e}"
        )
        return max(ours, saved) <= max(TOLERANCE, 3 * own) and sharp <= FLOAT64_TOLERANCE

    def milliseconds(self, seconds: float, rounds: int) -> list[float]:
        """Of Tenon with each kind of packing, of PyTorch, and of ONNX Runtime's forward pass."""
        torch.set_num_threads(1)
        bench = ["bench", *self.arguments, "--json", "--seconds", str(seconds)]
        forward = load_onnxruntime(self.model, self.inputs[:1], 1)
        times = [
            (
                *(json.loads(self.call(*bench, *flags))["median_us"] for flags in PACKING.values()),
                time_peer(lambda: backward(self.net, self.image, self.cotangent), seconds),
                time_peer(forward, seconds),
            )
            for _ in range(rounds)
        ]
        return [min(t) / 1000 for t in zip(*times, strict=True)]

    def time(self, seconds: float, rounds: int) -> None:
        *both, pytorch, runtime = self.milliseconds(seconds, rounds)
        for packing, ours in zip(PACKING, both, strict=True):
            print(
                f"{self.name}, {packing}: forward and backward {ours:.1f} ms; "
                f"PyTorch {pytorch:.1f} ms, {pytorch / ours:.2f} times as long; "
                f"{ours / runtime:.2f} times ONNX Runtime's forward, {runtime:.1f} ms"
            )

    def weigh(self) -> None:
        idle = peak_megabytes([self.tenon, "--version"])
        run = [self.tenon, "run", *self.arguments, "-o", str(self.folder)]
        with multiprocessing.get_context("spawn").Pool(1) as pool:
            pytorch = pool.apply(pytorch_megabytes, (self.name,))
        for packing, flags in PACKING.items():
            ours = peak_megabytes([*run, *flags]) - idle
            print(f"{self.name}, {packing}: peak memory {ours:.0f} MiB; PyTorch {pytorch:.0f} MiB")


def pytorch_cnn_step() -> Run:
    net = nn.Sequential(
        *(nn.Conv2d(1, 16, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2)),
        *(nn.Conv2d(16, 32, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2)),
        *(nn.Flatten(), nn.Linear(32 * 7 * 7, 10)),
    )
    optimiser = torch.optim.AdamW(net.parameters())
    images, labels = torch.rand(64, 1, 28, 28), torch.randint(10, (64,))

    def step() -> None:
        optimiser.zero_grad()
        nn.functional.cross_entropy(net(images), labels).backward()
        optimiser.step()

    return step


def time_cnn(trainer: Path, folder: Path, seconds: float, rounds: int) -> None:
    def our_step() -> float:
        progress = subprocess.check_output([trainer, folder, "0.3"], text=True)
        return float(re.findall(r"([\d.]+) ms a step", progress)[-1])

    step = pytorch_cnn_step()
    times = [(our_step(), time_peer(step, seconds) / 1000) for _ in range(rounds)]
    ours, pytorch = (min(t) for t in zip(*times, strict=True))
    print(
        f"cnn: a step {ours:.2f} ms; PyTorch {pytorch:.2f} ms, {pytorch / ours:.2f} times as long"
    )


def main() -> int:
    built = Path(__file__).resolve().parent.parent / "build/bin"
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=["mobilenet_v2", "resnet18", "encoder", "cnn"])
    parser.add_argument("--bin", type=Path, default=built, help="holds the programs to time")
    parser.add_argument("--only", choices=["check", "time", "memory"])
    parser.add_argument("--seconds", type=float, default=0.4, help="for each engine in each round")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()

    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    agrees = True
    for name in options.models:
        with tempfile.TemporaryDirectory() as scratch:
            if name == "cnn":
                trainer = options.bin / "train_fashion_mnist"
                time_cnn(trainer, Path(scratch), options.seconds, options.rounds)
                continue
            comparison = Comparison(name, Path(scratch), options.bin / "tenon")
            if options.only in (None, "check"):
                agrees = comparison.check() and agrees
            if options.only in (None, "time"):
                comparison.time(options.seconds, options.rounds)
            if options.only in (None, "memory"):
                comparison.weigh()
    return 0 if agrees else 1


if __name__ == "__main__":
    sys.exit(main())
