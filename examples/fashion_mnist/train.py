#!/usr/bin/env python3
"""Train the demonstration's network; write weights.safetensors and model.onnx beside this script.

The data is Fashion-MNIST (Xiao, Rasul and Vollgraf, 2017; MIT licence), as Debian's
dataset-fashion-mnist installs it, or in the folder that FASHION_MNIST_DIR names.
"""

import gzip
import os
from pathlib import Path

import torch
from safetensors.torch import save_file
from torch import Tensor, nn
from torch.nn import functional

DATA = Path(os.environ.get("FASHION_MNIST_DIR", "/usr/share/datasets/fashion-mnist"))
EPOCHS = 4
BATCH = 96


class Net(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.conv1 = nn.Conv2d(1, 16, 3, padding=1)
        self.conv2 = nn.Conv2d(16, 32, 3, padding=1)
        self.head = nn.Linear(32 * 7 * 7, 10)

    def forward(self, image: Tensor) -> Tensor:
        x = functional.max_pool2d(self.conv1(image).relu(), 2)
        x = functional.max_pool2d(self.conv2(x).relu(), 2)
        return self.head(x.flatten(1))


def read_idx(name: str, header_bytes: int) -> Tensor:
    data = bytearray(gzip.decompress((DATA / name).read_bytes()))
    return torch.frombuffer(data, dtype=torch.uint8, offset=header_bytes)


def read_split(split: str) -> tuple[Tensor, Tensor]:
    images = read_idx(f"{split}-images-idx3-ubyte.gz", 16).view(-1, 1, 28, 28) / 255
    return images, read_idx(f"{split}-labels-idx1-ubyte.gz", 8).long()


def train(net: Net, images: Tensor, labels: Tensor) -> None:
    optimiser = torch.optim.AdamW(net.parameters())
    steps = EPOCHS * len(labels.split(BATCH))
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 0.01, total_steps=steps)
    for _ in range(EPOCHS):
        for batch in torch.randperm(len(labels)).split(BATCH):
            optimiser.zero_grad()
            functional.cross_entropy(net(images[batch]), labels[batch]).backward()
            optimiser.step()
            schedule.step()


def main() -> None:
    torch.manual_seed(0)
    torch.set_num_threads(1)
    net = Net().to(memory_format=torch.channels_last)
    train(net, *read_split("train"))
    net.to(memory_format=torch.contiguous_format).eval()

    images, labels = read_split("t10k")
    with torch.no_grad():
        guesses = torch.cat([net(batch).argmax(1) for batch in images.split(BATCH)])
    print(f"{(guesses == labels).sum()} of {len(labels)} test images are classified correctly")

    here = Path(__file__).parent
    save_file(net.state_dict(), here / "weights.safetensors")
    torch.onnx.export(
        net,
        (images[:1],),
        here / "model.onnx",
        input_names=["image"],
        output_names=["scores"],
        opset_version=17,
        dynamo=False,
    )


if __name__ == "__main__":
    main()
