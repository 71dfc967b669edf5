#!/usr/bin/env python3
"""Write PyTorch's state after two AdamW steps on ../classifier.hpp, as a checkpoint of format 1."""

from pathlib import Path

import torch
from safetensors.torch import save_file

RATE = 0.1

weights = {
    "weight": torch.tensor([[0.5, -0.25], [0.125, 1]], dtype=torch.float64, requires_grad=True),
    "bias": torch.tensor([0, 0.5], dtype=torch.float64, requires_grad=True),
}
batch = torch.tensor([[1, 2], [-1, 0.5], [0, 3]], dtype=torch.float64)
optimiser = torch.optim.AdamW(weights.values(), lr=RATE)
for _ in range(2):
    optimiser.zero_grad()
    scores = torch.nn.functional.linear(batch, weights["weight"], weights["bias"])
    torch.nn.functional.cross_entropy(scores, torch.tensor([0, 1, 1])).backward()
    optimiser.step()

state = {
    "optimizer.learning_rate": torch.tensor(RATE, dtype=torch.float64),
    "optimizer.steps": torch.tensor(2),
}
for name, weight in weights.items():
    state[name] = weight.detach()
    state[f"optimizer.mean.{name}"] = optimiser.state[weight]["exp_avg"]
    state[f"optimizer.square.{name}"] = optimiser.state[weight]["exp_avg_sq"]
path = Path(__file__).with_name("adamw_after_two_steps.safetensors")
save_file(state, path, {"tenon.checkpoint": "1"})
