#!/usr/bin/env python3
"""Export the benchmark models in the ONNX test layout.

    zoo.py OUT_DIR [NAME ...]

Each model becomes OUT_DIR/NAME/model.onnx, with one input set and ONNX Runtime's outputs in
test_data_set_0/. Weights are seeded and random, with batch-norm statistics calibrated so that the
output depends on every layer. Needs torch, torchvision, onnx, onnxruntime.

A NAME may also be any torchvision classifier, with a batch and an image size if they are not 1 and
224, as in regnet_y_400mf@8x161; or minilm, which is downloaded with huggingface_hub.
"""

import shutil
import sys
import warnings
from collections.abc import Callable
from itertools import pairwise
from pathlib import Path

import onnx
import onnxruntime
import torch
import torchvision
from onnx import numpy_helper
from torch import Tensor, nn

Workload = tuple[nn.Module, tuple[Tensor, ...]]


class Amp(nn.Module):
    """A streaming audio model: one sample in, one out, the state carried by the caller."""

    def __init__(self) -> None:
        super().__init__()
        self.lstm, self.head = nn.LSTM(1, 32), nn.Linear(32, 1)

    def forward(self, x: Tensor, h: Tensor, c: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        y, (h, c) = self.lstm(x, (h, c))
        return self.head(y), h, c


def mlp(*widths: int) -> Workload:
    layers = [m for a, b in pairwise(widths) for m in (nn.Linear(a, b), nn.Tanh())]
    return nn.Sequential(*layers[:-1]), (torch.randn(1, widths[0]),)


def lenet() -> Workload:
    net = nn.Sequential(
        nn.Conv2d(1, 8, 3, padding=1),
        nn.ReLU(),
        nn.MaxPool2d(2),
        nn.Conv2d(8, 16, 3, padding=1),
        nn.ReLU(),
        nn.MaxPool2d(2),
        nn.Flatten(),
        nn.Linear(784, 10),
    )
    return net, (torch.randn(1, 1, 28, 28),)


def encoder(width: int, heads: int, layers: int) -> Workload:
    blocks = [
        nn.TransformerEncoderLayer(width, heads, 4 * width, 0.0, "gelu", batch_first=True)
        for _ in range(layers)
    ]
    return nn.Sequential(*blocks), (torch.randn(1, 128, width),)


def vision(name: str, batch: int = 1, side: int = 224) -> Workload:
    net = torchvision.models.get_model(name)
    for layer in net.modules():
        if isinstance(layer, nn.BatchNorm2d):
            layer.momentum = None
    with torch.no_grad():
        net.train()(torch.randn(4, 3, 224, 224))
    return net, (torch.randn(batch, 3, side, side),)


def prune(model: Workload, sparsity: float, block: int) -> Workload:
    """Zero the weakest `block` x 1 groups of output channels in each matrix and 1x1 kernel."""
    net, _ = model
    for w in net.parameters():
        if w.dim() >= 2 and w[0].numel() == w.shape[1] > 1 and w.shape[0] % block == 0:
            groups = w.data.view(-1, block, w.shape[1])
            strength = groups.norm(dim=1, keepdim=True)
            cut = strength.flatten().kthvalue(int(sparsity * strength.numel())).values
            kept = groups * (strength > cut)
            groups.copy_(kept * (groups.norm() / kept.norm()))
    return model


MODELS: dict[str, Callable[[], Workload]] = {
    "mlp_tiny": lambda: mlp(16, 32, 32, 4),
    "mlp_policy": lambda: mlp(48, 256, 128, 12),
    "lstm_step": lambda: (
        Amp(),
        (torch.randn(1, 1, 1), torch.randn(1, 1, 32), torch.randn(1, 1, 32)),
    ),
    "lenet": lenet,
    "mobilenet_v2": lambda: vision("mobilenet_v2"),
    "resnet18": lambda: vision("resnet18"),
    "resnet50": lambda: vision("resnet50"),
    "encoder": lambda: encoder(384, 12, 6),
    "mobilenet_v2_sparse90": lambda: prune(vision("mobilenet_v2"), 0.9, 4),
    "encoder_sparse90": lambda: prune(encoder(384, 12, 6), 0.9, 4),
}


def workload(name: str) -> Workload:
    if name in MODELS:
        return MODELS[name]()
    architecture, _, sizes = name.partition("@")
    return vision(architecture, *(int(size) for size in sizes.split("x") if size))


def write_data(folder: Path, inputs: tuple[Tensor, ...]) -> None:
    """Write the inputs beside the folder's model, with what ONNX Runtime makes of them."""
    data = folder / "test_data_set_0"
    data.mkdir(exist_ok=True)
    session = onnxruntime.InferenceSession(folder / "model.onnx")
    feeds = {info.name: x.numpy() for info, x in zip(session.get_inputs(), inputs, strict=True)}
    outputs = dict(
        zip((o.name for o in session.get_outputs()), session.run(None, feeds), strict=True)
    )
    for kind, arrays in (("input", feeds), ("output", outputs)):
        for i, (name, array) in enumerate(arrays.items()):
            onnx.save_tensor(numpy_helper.from_array(array, name), str(data / f"{kind}_{i}.pb"))


def export(folder: Path, net: nn.Module, inputs: tuple[Tensor, ...]) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    path = str(folder / "model.onnx")
    names = [f"x{i}" for i in range(len(inputs))]
    torch.onnx.export(net.eval(), inputs, path, input_names=names, opset_version=17, dynamo=False)
    write_data(folder, inputs)


def download_minilm(folder: Path) -> None:
    """The published model with its trained weights, on one sentence of 128 tokens."""
    from huggingface_hub import hf_hub_download

    folder.mkdir(parents=True, exist_ok=True)
    published = hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
    shutil.copyfile(published, folder / "model.onnx")
    tokens = torch.randint(1000, 20000, (1, 128))
    write_data(folder, (tokens, torch.ones_like(tokens), torch.zeros_like(tokens)))


if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(f"{__doc__}\nModels: {' '.join(MODELS)}")
    warnings.simplefilter("ignore")
    for name in sys.argv[2:] or MODELS:
        torch.manual_seed(0)
        if name == "minilm":
            download_minilm(Path(sys.argv[1]) / name)
        else:
            export(Path(sys.argv[1]) / name, *workload(name))
        print(name)
