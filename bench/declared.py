#!/usr/bin/env python3
"""Check the declared ResNet-18 and MobileNetV2 against PyTorch, and time them beside ONNX Runtime.

ResNet-18 has the pretrained weights of timm/resnet18.a1_in1k, read from the published safetensors
file. MobileNetV2 has the zoo's seeded weights. Each also goes through ONNX and `tenon run`.
"""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
import timm
import torch
from compare import load_onnxruntime
from huggingface_hub import hf_hub_download
from safetensors.torch import save_file

sys.path.append(str(Path(__file__).resolve().parents[1] / "tools/models"))
import zoo

TOLERANCE = 1e-4
ROUNDS = 3


def resnet18(_: Path) -> tuple[torch.nn.Module, Path]:
    weights = hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors")
    return timm.create_model("resnet18.a1_in1k", pretrained=True), Path(weights)


def mobilenet_v2(folder: Path) -> tuple[torch.nn.Module, Path]:
    net, _ = zoo.vision("mobilenet_v2")
    save_file(net.state_dict(), folder / "weights.safetensors")
    return net, folder / "weights.safetensors"


def output_of(*command: str | Path) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def onnxruntime_microseconds(model: Path, image: torch.Tensor) -> float:
    run = load_onnxruntime(model, [image.numpy()], 1)
    times = []
    end = time.perf_counter() + 1
    while (start := time.perf_counter()) < end:
        run()
        times.append(time.perf_counter() - start)
    return statistics.median(times) * 1e6


def check(name: str, programs: Path, folder: Path) -> bool:
    torch.manual_seed(0)
    net, weights = {"resnet18": resnet18, "mobilenet_v2": mobilenet_v2}[name](folder)
    image = torch.randn(1, 3, 224, 224)
    expected = net.eval()(image).detach().numpy()
    model, pixels, logits = folder / "model.onnx", folder / "image.npy", folder / "logits.npy"
    np.save(pixels, image.numpy())
    torch.onnx.export(net, (image,), model, opset_version=17, dynamo=False)

    ratios = []
    for _ in range(ROUNDS):
        declared = json.loads(output_of(programs / name, weights, pixels, logits))["median_us"]
        ratios.append(onnxruntime_microseconds(model, image) / declared)
    output_of(programs / "tenon", "run", model, "-i", pixels, "-o", folder)

    errors = [
        np.abs(np.load(file) - expected).max() / np.abs(expected).max()
        for file in (logits, folder / "output_0.npy")
    ]
    print(
        f"{name}: error {errors[0]:.1e} declared and {errors[1]:.1e} imported, of the largest "
        f"logit; declared runs at {statistics.median(ratios):.2f}x ONNX Runtime's speed"
    )
    return all(error <= TOLERANCE for error in errors)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=["resnet18", "mobilenet_v2"])
    parser.add_argument("--programs", type=Path, default=Path("build/bin"))
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as folder:
        results = [check(name, arguments.programs, Path(folder)) for name in arguments.names]
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
