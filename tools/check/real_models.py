#!/usr/bin/env python3
"""Check Tenon against ONNX Runtime on published models and on exports from PyTorch.

Each model becomes a folder in the ONNX test layout, with ONNX Runtime's outputs for several batch
sizes and lengths, and `tenon check` runs them all from one load. Folders are kept between runs.
"""

import argparse
import shutil
import subprocess
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import onnxruntime
import torch
import torchvision
import transformers
from huggingface_hub import hf_hub_download
from onnx import numpy_helper

Inputs = dict[str, torch.Tensor]
Axes = dict[str, dict[int, str]]

TORCHVISION_MODELS = [
    "resnet18",
    "resnext50_32x4d",
    "squeezenet1_1",
    "densenet121",
    "googlenet",
    "shufflenet_v2_x0_5",
    "mobilenet_v3_small",
    "mnasnet0_5",
    "efficientnet_b0",
    "regnet_y_400mf",
    "convnext_tiny",
    "swin_t",
    "lraspp_mobilenet_v3_large",
    "deeplabv3_mobilenet_v3_large",
]


@dataclass
class Subject:
    """A module or a published file, and inputs of several sizes. An export traces the first."""

    source: torch.nn.Module | Path
    data_sets: list[Inputs]
    dynamic_axes: Axes


class Wrapped(torch.nn.Module):
    """Gives a model flat tensors for its inputs and outputs."""

    def __init__(self, model: torch.nn.Module, call: Callable[..., Any]) -> None:
        super().__init__()
        self.model = model
        self.call = call

    def forward(self, *inputs: torch.Tensor) -> object:
        return self.call(self.model, *inputs)


def tokens(batch: int, length: int, past: int = 0) -> Inputs:
    mask = torch.ones(batch, past + length, dtype=torch.int64)
    mask[1:, (past + length + 1) // 2 :] = 0
    return {"input_ids": torch.randint(1000, 20000, (batch, length)), "attention_mask": mask}


def minilm(file: str) -> Subject:
    sizes = [(1, 128), (3, 17), (1, 1), (8, 40)]
    data_sets = [
        tokens(*size) | {"token_type_ids": torch.zeros(size, dtype=torch.int64)} for size in sizes
    ]
    return Subject(Path(hf_hub_download("Xenova/all-MiniLM-L6-v2", file)), data_sets, {})


def decode(model: torch.nn.Module, ids: torch.Tensor, mask: torch.Tensor, *past: object) -> object:
    cache = transformers.DynamicCache()
    for layer in range(len(past) // 2):
        cache.update(past[2 * layer], past[2 * layer + 1], layer)
    result = model(input_ids=ids, attention_mask=mask, past_key_values=cache, use_cache=True)
    present = [part for layer in cache.layers for part in (layer.keys, layer.values)]
    return result.logits, *present


def distilgpt2() -> Subject:
    model = transformers.AutoModelForCausalLM.from_pretrained("distilbert/distilgpt2")
    names = [f"past_{i}" for i in range(2 * model.config.n_layer)]
    data_sets = [
        tokens(batch, length, past) | {name: torch.randn(batch, 12, past, 64) for name in names}
        for batch, length, past in [(2, 3, 5), (1, 9, 0), (1, 1, 9), (3, 1, 30)]
    ]
    axes = {"input_ids": {0: "batch", 1: "length"}, "attention_mask": {0: "batch", 1: "total"}}
    axes |= {name: {0: "batch", 2: "past"} for name in names}
    return Subject(Wrapped(model, decode), data_sets, axes)


def batched(model: torch.nn.Module, *shape: int) -> Subject:
    data_sets = [{"x": torch.randn(batch, *shape)} for batch in (2, 1, 3)]
    return Subject(model, data_sets, {"x": {0: "batch"}})


def vit() -> Subject:
    name = "google/vit-base-patch16-224"
    model = transformers.AutoModelForImageClassification.from_pretrained(name)
    return batched(Wrapped(model, lambda net, x: net(x).logits), 3, 224, 224)


def whisper_encoder() -> Subject:
    model = transformers.WhisperModel.from_pretrained("openai/whisper-tiny").encoder
    return batched(Wrapped(model, lambda net, x: net(x).last_hidden_state), 80, 3000)


def vision_model(name: str) -> Subject:
    """With random weights, and batch statistics gathered so that activations keep their scale."""
    segments = name in torchvision.models.list_models(torchvision.models.segmentation)
    options: dict[str, object] = {"weights_backbone": None} if segments else {}
    if name == "googlenet":
        options = {"init_weights": False, "aux_logits": False}
    model = torchvision.models.get_model(name, **options)
    for layer in model.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.momentum = None
    model(torch.randn(4, 3, 224, 224))
    if not segments:
        return batched(model, 3, 224, 224)
    data_sets = [{"x": torch.randn(size)} for size in [(2, 3, 224, 224), (1, 3, 161, 250)]]
    axes = {"x": {0: "batch", 2: "height", 3: "width"}}
    return Subject(Wrapped(model, lambda net, x: net(x)["out"]), data_sets, axes)


def subjects() -> Iterator[tuple[str, Callable[[], Subject]]]:
    yield "minilm", partial(minilm, "onnx/model.onnx")
    exported = {"distilgpt2": distilgpt2, "vit": vit, "whisper_encoder": whisper_encoder}
    exported |= {name: partial(vision_model, name) for name in TORCHVISION_MODELS}
    for exporter in ("torchscript", "dynamo"):
        for name, make in exported.items():
            yield f"{name}.{exporter}", make


def export(subject: Subject, path: Path, dynamo: bool) -> None:
    if isinstance(subject.source, Path):
        shutil.copyfile(subject.source, path)
        return
    example = subject.data_sets[0]
    model = subject.source
    if not isinstance(model, Wrapped):
        model = Wrapped(model, lambda net, x: net(x))
    options: dict[str, object] = {"dynamic_axes": subject.dynamic_axes, "opset_version": 17}
    if dynamo:
        shapes = tuple(subject.dynamic_axes[name] for name in example)
        options = {"dynamic_shapes": (shapes,), "verbose": False}
    arguments = tuple(example.values())
    torch.onnx.export(
        model.eval(), arguments, path, input_names=list(example), dynamo=dynamo, **options
    )


def record(folder: Path, data_sets: list[Inputs]) -> None:
    session = onnxruntime.InferenceSession(folder / "model.onnx")
    for number, data in enumerate(data_sets):
        inputs = {info.name: data[info.name].numpy() for info in session.get_inputs()}
        target = folder / f"test_data_set_{number}"
        target.mkdir()
        for kind, arrays in (("input", inputs.values()), ("output", session.run(None, inputs))):
            for i, array in enumerate(arrays):
                encoded = numpy_helper.from_array(array).SerializeToString()
                (target / f"{kind}_{i}.pb").write_bytes(encoded)


def prepare(folder: Path, make: Callable[[], Subject]) -> None:
    """The folder appears only once it is complete."""
    draft = folder.with_name(folder.name + ".draft")
    shutil.rmtree(draft, ignore_errors=True)
    draft.mkdir(parents=True)
    torch.manual_seed(0)
    with torch.no_grad():
        subject = make()
        export(subject, draft / "model.onnx", dynamo=folder.suffix == ".dynamo")
    record(draft, subject.data_sets)
    draft.rename(folder)


def main() -> int:
    known = dict(subjects())
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"any of: {' '.join(known)}")
    parser.add_argument("--tenon", type=Path, default=Path("build/bin/tenon"))
    parser.add_argument("--cache", type=Path, default=Path.home() / ".cache/tenon/real-models")
    arguments = parser.parse_args()
    if strangers := set(arguments.names) - set(known):
        parser.error(f"unknown models: {' '.join(sorted(strangers))}")
    folders = [arguments.cache / name for name in arguments.names or known]
    for folder in folders:
        if not folder.exists():
            prepare(folder, known[folder.name])
    command = [arguments.tenon, "check", *folders]
    return subprocess.run(command, check=False).returncode


if __name__ == "__main__":
    sys.exit(main())
