"""Write what NumPy and PyTorch give, in float64, for the cases of tests/ops/numpy_cases.hpp.

Each case has operands x0, x1..., a result y, and unless it is singular a cotangent dy and the
gradients dx0, dx1... Run it from the repository's root.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from safetensors.numpy import save_file
from torch import Tensor, linalg
from torch.nn import functional

random = np.random.default_rng(19)
arrays: dict[str, NDArray[np.float64]] = {}


def normal(*shape: int) -> NDArray[np.float64]:
    return random.standard_normal(shape)


def definite(*shape: int) -> NDArray[np.float64]:
    root = normal(*shape)
    return np.asarray(root @ root.swapaxes(-1, -2) + np.eye(shape[-1]))


def values(name: str, result: ArrayLike, *operands: ArrayLike) -> None:
    arrays[f"{name}/y"] = np.array(result, np.float64, order="C")
    for i, operand in enumerate(operands):
        arrays[f"{name}/x{i}"] = np.array(operand, np.float64, order="C")


def case(
    name: str,
    function: Callable[..., Tensor],
    *operands: ArrayLike,
    numpy: Callable[..., Any] | None = None,
) -> None:
    leaves = [torch.tensor(x, dtype=torch.float64, requires_grad=True) for x in operands]
    y = function(*leaves)
    values(name, numpy(*operands) if numpy else y.detach().numpy(), *operands)
    arrays[f"{name}/dy"] = normal(*y.shape)
    for i, slope in enumerate(torch.autograd.grad(y, leaves, torch.tensor(arrays[f"{name}/dy"]))):
        arrays[f"{name}/dx{i}"] = slope.numpy().copy(order="C")


def linear_algebra() -> None:
    hilbert = 1 / (np.add.outer(np.arange(7), np.arange(7)) + 1)  # its condition is 5e8
    needs_pivot = np.array([[1e-20, 1, 2], [1, 1, 0], [0, 3, 0.0]])
    systems = {
        "": (normal(2, 1, 5, 5), normal(3, 5, 2)),
        ".vector": (normal(2, 3, 3), normal(3)),
        ".wide": (normal(9, 9), normal(9, 10)),
        ".pivot": (needs_pivot, normal(3)),
        ".hilbert": (hilbert, normal(7, 2)),
    }
    for kind, (a, b) in systems.items():
        case("solve" + kind, linalg.solve, a, b, numpy=np.linalg.solve)
        case("inverse" + kind, linalg.inv, a, numpy=np.linalg.inv)
        case("det" + kind, linalg.det, a, numpy=np.linalg.det)
    for kind, a in {"": definite(2, 5, 5), ".hilbert": hilbert}.items():
        case("cholesky" + kind, linalg.cholesky, a, numpy=np.linalg.cholesky)
        case("eigvalsh" + kind, linalg.eigvalsh, a, numpy=np.linalg.eigvalsh)
    case("eigvalsh.indefinite", linalg.eigvalsh, [[0, 1, 0], [1, 0, 2], [0, 2, 0]])
    case("eigenvectors", lambda a: linalg.eigh(a)[1] ** 2, definite(2, 4, 4) - 3)
    values("eigvalsh.repeated", [0, 0, 0, 4], np.ones((4, 4)))
    for upper in (False, True):
        case(
            "upper_solve" if upper else "lower_solve",
            lambda a, b, upper=upper: linalg.solve_triangular(a, b, upper=upper),
            definite(2, 4, 4),
            normal(4, 3),
        )
    case(
        "cholesky_solve",
        lambda a, b: torch.cholesky_solve(b, linalg.cholesky(a)),
        definite(4, 4),
        normal(4, 2),
    )
    shapes = {"": normal(2, 6, 3), ".square": normal(4, 4), ".wide": normal(2, 3, 5)}
    for kind, a in (shapes | {".hilbert": hilbert[:, :5]}).items():
        case("q" + kind, lambda a: linalg.qr(a)[0], a, numpy=lambda a: np.linalg.qr(a)[0])
        case("r" + kind, lambda a: linalg.qr(a)[1], a, numpy=lambda a: np.linalg.qr(a)[1])
        case("lstsq" + kind, lambda a, b: linalg.pinv(a) @ b, a, normal(a.shape[-2], 2))

    # Only the first of each pair has no answer.
    singular = np.stack([np.array([[0.3, 0.7, 0.1], [1, 5, 2], [0.3, 0.7, 0.1]]), needs_pivot])
    failed = np.full((3, 3), np.nan)
    b = normal(3, 3)
    values("solve.singular", [failed, np.linalg.solve(needs_pivot, b)], singular, b)
    values("lstsq.singular", [failed, np.linalg.solve(needs_pivot, b)], singular, b)
    values("inverse.singular", [failed, np.linalg.inv(needs_pivot)], singular)
    values("lower_solve.singular", [failed, b], [np.diag([1, 0, 1]), np.eye(3)], b)
    values("cholesky.indefinite", [failed, np.eye(3)], [np.diag([1, 1, -1]), np.eye(3)])
    values("eigvalsh.nan", [failed[0], [1, 2, 3]], [np.diag([1, np.nan, 1]), np.diag([3, 1, 2])])
    values("det.singular", [0, np.linalg.det(needs_pivot)], singular)
    values("cofactors.singular", [[4, -2], [-2, 1]], [[1, 2], [2, 4]])
    case("cofactors", lambda a: linalg.inv(a).mT * linalg.det(a)[:, None, None], normal(2, 4, 4))


def vocabulary() -> None:
    x = normal(2, 4, 3)
    of_one: dict[str, Callable[[Tensor], Tensor]] = {
        "trace": lambda x: x.diagonal(0, -2, -1).sum(-1),
        "diagonal": lambda x: x.diagonal(-1, -2, -1),
        "diag_embed": torch.diag_embed,
        "norm": lambda x: linalg.vector_norm(x, dim=(0, 2)),
        "tril": torch.tril,
        "triu": lambda x: x.triu(1),
        "flip": lambda x: x.flip(0, 2),
        "roll": lambda x: x.roll(-5, 1),
        "logsumexp": lambda x: (x * 500).logsumexp(1),
        "var": lambda x: x.var(1, correction=0),
        "sample_var": lambda x: x.var((0, 1)),
        "sort": lambda x: x.sort(1, descending=True)[0],
    }
    for name, function in of_one.items():
        case(name, function, x)
    case("outer", lambda a, b: a[..., None] * b, normal(2, 3), normal(4))
    case("cross", linalg.cross, normal(2, 3), normal(1, 3))
    case("stack", lambda a, b: torch.stack([a, b], -1), normal(2, 3), normal(2, 3))
    case("einsum", lambda a, b: torch.einsum("...ii,kij->j...k", a, b), normal(2, 4, 4), x)
    case("group_norm", lambda x, w, b: functional.group_norm(x, 2, w, b), x, normal(4), normal(4))
    image = normal(1, 2, 5, 4)
    case("nearest", lambda x: functional.interpolate(x, (3, 7)), image)
    case("bilinear", lambda x: functional.interpolate(x, scale_factor=2, mode="bilinear"), image)
    case("bicubic", lambda x: functional.interpolate(x, (3, 7), None, "bicubic", True), image)
    heads = (normal(2, 6, 3, 4), normal(2, 2, 5, 4), normal(2, 2, 5, 3))
    seen = torch.ones(3, 5, dtype=torch.bool).tril(2)
    case(
        "causal_attention",
        lambda q, k, v: functional.scaled_dot_product_attention(q, k, v, seen, enable_gqa=True),
        *heads,
    )
    small = [-0.999, -0.3, -1e-9, 0, 1e-20, 1e-5, 0.7, 30]
    case("log1p", torch.log1p, small)
    case("expm1", torch.expm1, [-30, *small[:-1], 3])
    case("atan2", torch.atan2, np.array([[-2], [0], [0.5], [3]]), [-3, -0.1, 0.5, 4])
    edges = np.array([-np.inf, -1, 0, 1, np.inf, np.nan])
    values("atan2.edges", np.arctan2(edges[:, None], edges), edges[:, None], edges)


if __name__ == "__main__":
    linear_algebra()
    vocabulary()
    save_file(arrays, "tests/ops/data/numpy_cases.safetensors")
