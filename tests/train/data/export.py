#!/usr/bin/env python3
"""Export small PyTorch modules with both exporters, and record what PyTorch makes of them."""

from pathlib import Path

import onnx
import torch
from safetensors.torch import save_file
from torch import nn

FOLDER = Path(__file__).parent
KEPT_PROPERTIES = ("fx_node", "rule_name", "name_scopes")


class Policy(nn.Module):
    """Has each kind of tensor that the default exporter keeps, folds, merges or drops."""

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("shift", torch.tensor([0.5, -1, 2]))
        self.register_buffer("spread", torch.tensor([0.22]))
        self.register_buffer("offset", torch.tensor([0.25, 0.75]), persistent=False)
        self.gain = nn.Parameter(torch.ones(1))
        self.lift = nn.Parameter(torch.tensor(0.7))
        self.fc = nn.Linear(3, 4)
        nn.init.zeros_(self.fc.bias)
        self.first = nn.LayerNorm(4)
        self.second = nn.LayerNorm(4)
        self.drop = nn.Dropout(0.3)
        self.head = nn.Linear(4, 2)
        self.spare = nn.Linear(1, 1)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        hidden = self.second(self.first(self.fc((x - self.shift) / self.spread)).tanh())
        return self.head(self.drop(hidden * self.gain + self.lift).unsqueeze(0)) * 0.7 + self.offset


class Normed(nn.Module):
    """Calls one batch norm twice, between a normaliser and a large constant."""

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("shift", torch.tensor([0.5, -1, 2]))
        self.register_buffer("spread", torch.tensor([0.22]))
        self.fc = nn.Linear(3, 4)
        self.bn = nn.BatchNorm1d(4, momentum=0.25)
        self.table = torch.linspace(-1, 2, 80).reshape(4, 20)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.bn(self.bn(self.fc((x - self.shift) / self.spread)).tanh()) @ self.table


class Tied(nn.Module):
    """The exporter stores each of these weights twice: as it is, and folded."""

    def __init__(self) -> None:
        super().__init__()
        self.fc = nn.Linear(3, 3, bias=False)
        self.scale = nn.Parameter(torch.rand(3))

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.fc(self.fc(x * self.scale).unsqueeze(0)) + self.scale.view(1, 1, 3)


def export(module: nn.Module, x: torch.Tensor, name: str, **options: object) -> None:
    path = FOLDER / f"{name}.onnx"
    torch.onnx.export(module, (x,), path, external_data=False, verbose=False, **options)
    model = onnx.load(path)
    for node in model.graph.node:  # The other properties quote this file and its path.
        calls = [e for e in node.metadata_props if e.key.endswith(KEPT_PROPERTIES)]
        del node.metadata_props[:]
        node.metadata_props.extend(calls)
        node.ClearField("doc_string")
    data = path.with_suffix(".onnx.data")
    data.unlink(missing_ok=True)
    is_split = name == "retrained"
    onnx.save(model, path, save_as_external_data=is_split, location=data.name, size_threshold=0)


def save_state(module: nn.Module, name: str) -> None:
    save_file(module.state_dict(), FOLDER / f"{name}.safetensors")


def train(module: nn.Module, x: torch.Tensor) -> None:
    optimiser = torch.optim.SGD(module.parameters(), lr=0.1)
    for _ in range(4):
        optimiser.zero_grad()
        module(x).square().mean().backward()
        optimiser.step()


def main() -> None:
    torch.manual_seed(0)
    x = torch.randn(5, 3)
    policy = Policy()
    export(policy.train(), x, "policy_training")
    export(policy.eval(), x, "policy")
    results = {"x": x, "policy": policy(x).detach()}
    train(policy, x)
    save_state(policy, "policy_after_four_steps")
    policy.spread.fill_(0.5)
    save_state(policy, "retrained")
    export(policy, x, "retrained")
    results["retrained"] = policy(x).detach()

    tied = Tied().eval()
    export(tied, x, "tied")
    nn.init.normal_(tied.fc.weight)
    save_state(tied, "tied")
    results["tied"] = tied(x).detach()
    save_file(results, FOLDER / "results.safetensors")

    normed = Normed()
    save_state(normed, "normed")
    mode = torch.onnx.TrainingMode.TRAINING
    export(normed, x, "normed", dynamo=False, training=mode, do_constant_folding=False)
    normed.bn.reset_running_stats()
    train(normed, x)
    save_state(normed, "normed_after_four_steps")


if __name__ == "__main__":
    main()
