"""Trains the policy of examples/cart_pole, and exports it from PyTorch.

    python tools/models/cart_pole.py examples/cart_pole/policy.onnx

The policy learns to imitate a linear-quadratic regulator whose force is limited.
"""

import sys

import torch

STEP_SECONDS = 0.02
GRAVITY = 9.8
CART_MASS = 1.0
POLE_MASS = 0.1
HALF_LENGTH = 0.5
MOST_FORCE = 10.0


class Policy(torch.nn.Module):
    """`cart` is its position and speed, and `pole` its angle and the rate of that."""

    def __init__(self) -> None:
        super().__init__()
        self.hidden = torch.nn.Linear(4, 32)
        self.out = torch.nn.Linear(32, 1)

    def forward(self, cart: torch.Tensor, pole: torch.Tensor, goal: torch.Tensor) -> torch.Tensor:
        seen = torch.cat([cart[:, :1] - goal, cart[:, 1:], pole], dim=1)
        return MOST_FORCE * torch.tanh(self.out(torch.tanh(self.hidden(seen))))


def regulator_gains() -> torch.Tensor:
    """Iterates the Riccati equation of the plant, made linear about the upright pole."""
    mass = CART_MASS + POLE_MASS
    length = HALF_LENGTH * (4 / 3 - POLE_MASS / mass)
    lever = POLE_MASS * HALF_LENGTH / mass
    rates = [[0, 1, 0, 0], [0, 0, -lever * GRAVITY / length, 0], [0, 0, 0, 1]]
    a = torch.eye(4) + STEP_SECONDS * torch.tensor([*rates, [0, 0, GRAVITY / length, 0]])
    b = STEP_SECONDS / mass * torch.tensor([[0], [1 + lever / length], [0], [-1 / length]])
    cost = torch.eye(4)
    gains = torch.zeros(1, 4)
    for _ in range(2000):
        gains = b.T @ cost @ a / (0.1 + b.T @ cost @ b)
        cost = torch.eye(4) + a.T @ cost @ (a - b @ gains)
    return gains


def main() -> None:
    torch.manual_seed(0)
    gains = regulator_gains()
    policy = Policy()
    optimizer = torch.optim.Adam(policy.parameters(), lr=0.02)
    steps = 1500
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, steps)
    for _ in range(steps):
        seen = torch.randn(256, 4) * torch.tensor([0.7, 0.5, 0.1, 0.3])
        wanted = MOST_FORCE * torch.tanh(-seen @ gains.T / MOST_FORCE)
        force = policy(seen[:, :2], seen[:, 2:], torch.zeros(256, 1))
        optimizer.zero_grad()
        torch.autograd.backward(torch.nn.functional.mse_loss(force, wanted))
        optimizer.step()
        schedule.step()

    torch.onnx.export(
        policy.eval(),
        (torch.zeros(1, 2), torch.zeros(1, 2), torch.zeros(1, 1)),
        sys.argv[1],
        input_names=["cart", "pole", "goal"],
        output_names=["force"],
        dynamo=False,  # the other exporter records the paths of the source files
    )


if __name__ == "__main__":
    main()
