#!/usr/bin/env python3
"""Export modules whose parameters PyTorch copies, merges or folds, and record how they train."""

import copy
from collections.abc import Callable

import torch
from export import FOLDER, export, train
from safetensors.torch import load_file, save_file
from torch import nn
from torch.nn import functional

OUT = "folds"


class Module(nn.Module):
    """Has the members that it is given; a plain tensor is a buffer."""

    def __init__(
        self, call: Callable[..., torch.Tensor], **members: nn.Module | torch.Tensor
    ) -> None:
        super().__init__()
        self.call = call
        for name, member in members.items():
            if isinstance(member, nn.Module | nn.Parameter):
                setattr(self, name, member)
            else:
                self.register_buffer(name, member)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.call(self, x)


def parameter(*shape: int) -> nn.Parameter:
    return nn.Parameter(torch.randn(shape))


def halves() -> nn.Parameter:
    return nn.Parameter(torch.full((3,), 0.5))


def tied_to(layer: nn.Linear) -> nn.Linear:
    other = nn.Linear(3, 3)
    other.weight = layer.weight
    return other


def unbiased(module: nn.Module) -> nn.Module:
    for name, tensor in module.named_parameters():
        if "bias" in name:
            nn.init.zeros_(tensor)
    return module


def biased(attention: nn.MultiheadAttention) -> nn.Module:
    other = copy.deepcopy(attention)
    nn.init.normal_(other.in_proj_bias)
    return other


def modules() -> dict[str, nn.Module]:
    """Those whose names end in `_script` are for the TorchScript exporter."""
    fc = nn.Linear(3, 3)
    twice = Module(lambda m, x: m.fc(m.fc(m.fc(x)[None].tanh()).tanh()), fc=fc)
    zeroed = unbiased(nn.Linear(3, 3))
    attention = nn.MultiheadAttention(3, 1)
    return {
        "twice": twice,
        "twice_script": twice,
        "shared_script": Module(lambda m, x: m.fc(m.fc(x[None]).tanh()), fc=fc),
        "wide": Module(
            lambda m, x: m.fc(m.fc(x.repeat(1, 1, 11)).tanh()), fc=nn.Linear(33, 33, bias=False)
        ),
        "clones": Module(
            lambda m, x: m.b(m.a(m.d(m.c(x).tanh())[None]).tanh()),
            a=fc,
            b=copy.deepcopy(fc),
            c=zeroed,
            d=copy.deepcopy(zeroed),
        ),
        "norms": Module(
            lambda m, x: m.layers(x.t()[None]),
            layers=nn.Sequential(nn.GroupNorm(1, 3), nn.PReLU(3), nn.GroupNorm(1, 3), nn.PReLU(3)),
        ),
        "recurrent": Module(lambda m, x: m.r(x[:, None])[0], r=unbiased(nn.LSTM(3, 2, 2))),
        "moved": Module(
            lambda m, x: (x + m.p[:5]) @ m.w.t(), p=parameter(7, 3), w=parameter(2, 3), spare=fc
        ),
        "lost": Module(
            lambda m, x: torch.cat(
                [functional.linear(x * m.gain, m.w * m.mask) * m.log.exp(), m.token.expand(2, 3)]
            ),
            gain=nn.Parameter(torch.tensor(1.0)),
            w=parameter(3, 3),
            mask=torch.eye(3),
            log=parameter(3),
            token=parameter(1, 3),
        ),
        "attention": Module(
            lambda m, x: m.b(m.a(x, y := x.sin(), y)[0], y := x.cos(), y)[0],
            a=attention,
            b=copy.deepcopy(attention),
        ),
        "parallel": Module(lambda m, x: m.a(x).sin() * m.b(x), a=fc, b=copy.deepcopy(fc)),
        "added": Module(
            lambda m, x: torch.addmm(m.b, x, m.w), w=parameter(3, 2), b=nn.Parameter(torch.zeros(2))
        ),
        "sliced_script": Module(lambda m, x: (x + m.p[:5]) * m.p.mean(), p=parameter(7, 3)),
        "viewed": Module(
            lambda m, x: (x * m.a.view(1, 3)).tanh() * m.b.view(1, 3), a=halves(), b=halves()
        ),
        "viewed_buffer": Module(
            lambda m, x: (x * m.a.view(1, 3)).tanh() * m.b.view(1, 3), a=halves(), b=halves().data
        ),
        "viewed_twice": Module(
            lambda m, x: (x * m.a.view(1, 3)).tanh() * m.a.view(1, 3), a=halves()
        ),
        "normaliser": Module(
            lambda m, x: m.fc(m.norm(x / m.var.sqrt())),
            fc=fc,
            norm=nn.LayerNorm(3),
            var=torch.ones(3),
        ),
        "fixed_filter": Module(
            lambda m, x: m.norm(functional.conv1d(x[:, None], m.taps)),
            taps=torch.randn(2, 1, 2),
            norm=nn.BatchNorm1d(2),
        ),
        "scaled_script": Module(
            lambda m, x: m.fc(x).tanh() * m.action_scale * m.std + m.action_bias + m.log_alpha,
            fc=fc,
            action_scale=torch.randn(3),
            action_bias=torch.randn(3),
            std=parameter(3),
            log_alpha=parameter(3),
        ),
        "aliased": Module(lambda m, x: m.b(m.a(x).tanh()), a=fc, b=tied_to(fc)),
        "spare": Module(
            lambda m, x: (torch.ones(3) - m.norm(x).sigmoid()) * x, norm=nn.LayerNorm(3), aux=fc
        ),
        "queries_script": Module(
            lambda m, x: m.a(y := x[:, None].sin(), y, x[:, None])[0], a=biased(attention)
        ),
        "misnamed_script": Module(
            lambda m, x: (x * m.freq[0] + m.pe + m.table.pe) @ m.B * m.mask * m.table.mask,
            freq=nn.ParameterList([parameter(3)]),
            pe=parameter(3),
            mask=parameter(3),
            B=torch.randn(3, 3),
            table=Module(torch.neg, pe=torch.arange(3).cos(), mask=torch.tensor([1.0, 0, 1])),
        ),
        "features_script": Module(
            lambda m, x: m.fc(
                (x[None] * m.freq * m.window * m.fixed.window * m.fixed.inv_freq @ m.B.T).sin()
            ),
            freq=parameter(3),
            window=nn.Parameter(torch.ones(3)),
            B=torch.randn(3, 3),
            fc=nn.Linear(3, 3, bias=False),
            fixed=Module(torch.neg, window=torch.hann_window(3), inv_freq=torch.rand(3)),
        ),
        "unbiased_script": Module(
            lambda m, x: m.a(y := x[:, None], y, y)[0], a=nn.MultiheadAttention(3, 1, bias=False)
        ),
        "unit_scale": Module(
            lambda m, x: m.fc(m.scale(x)),
            fc=fc,
            scale=Module(lambda m, x: x * m.weight, weight=nn.Parameter(torch.tensor(1.0))),
            aux=nn.Linear(3, 3),
        ),
    }


def main() -> None:
    torch.manual_seed(0)
    x = load_file(FOLDER / "results.safetensors")["x"]
    (FOLDER / OUT).mkdir(exist_ok=True)
    results = {}
    for name, original in modules().items():
        module = copy.deepcopy(original).eval()
        export(module, x, f"{OUT}/{name}", dynamo=not name.endswith("_script"))
        train(module, x)
        results[name] = module(x).detach().contiguous()
        state = {key: tensor.clone() for key, tensor in module.state_dict().items()}
        save_file(state, FOLDER / OUT / f"{name}.safetensors")
    save_file(results, FOLDER / OUT / "results.safetensors")


if __name__ == "__main__":
    main()
