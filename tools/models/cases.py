#!/usr/bin/env python3
"""Write the regression cases.   cases.py OUT_DIR [--large]

--large writes two benchmark cases instead: PageRank on a million edges, and an elementwise chain.
"""

import sys
import warnings
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import onnxruntime
import torch
from casekit import Arrays, export, f32, i64, parse, write, write_gradients
from torch import Tensor, nn
from torch.jit._script import script

Web = tuple[Tensor, Tensor, Tensor, Tensor]


class PageRank(nn.Module):
    """Power iteration with an early exit, and a data-dependent size: vertices without out-edges."""

    def forward(self, source: Tensor, target: Tensor, rank: Tensor, rounds: Tensor) -> Tensor:
        degree = torch.zeros_like(rank).scatter_add(
            0, source, torch.ones_like(source, dtype=torch.float32)
        )
        rank = rank / rank.sum()
        for _ in range(int(rounds)):
            stranded = torch.masked_select(rank, degree == 0).sum()
            inflow = torch.zeros_like(rank).scatter_add(0, target, (rank / degree)[source])
            update = 0.85 * inflow + (0.15 + 0.85 * stranded) / rank.size(0)
            change = (update - rank).abs().sum()
            rank = update
            if bool(change < 1e-7):
                break
        return rank


def web(vertices: int, edges: int, rounds: int) -> Web:
    source = torch.randint(vertices * 9 // 10, (edges,))
    target = (torch.rand(edges) ** 3 * vertices).long()
    return source, target, torch.ones(vertices), torch.tensor(rounds)


def with_result(module: nn.Module, inputs: Sequence[Tensor]) -> tuple[Arrays, Arrays]:
    return [x.numpy() for x in inputs], [module(*inputs).detach().numpy()]


def pagerank(folder: Path, *webs: Web) -> None:
    names = ["source", "target", "rank", "rounds"]
    axes = {
        "source": {0: "edges"},
        "target": {0: "edges"},
        "rank": {0: "vertices"},
        "result": {0: "vertices"},
    }
    model = export(
        script(PageRank()),
        webs[0],
        input_names=names,
        output_names=["result"],
        dynamic_axes=axes,
    )
    write(folder, model, *(with_result(PageRank(), w) for w in webs))


def large(out: Path) -> None:
    pagerank(out / "pagerank_large", web(100_000, 1_000_000, 10))
    chain = parse(
        """(float[n,512] a, float[n,512] b, float[512] c) => (float[n,1] y) {
        d = Sub(a, b)  e = Mul(d, d)  f = Mul(e, c)  g = Abs(d)  h = Max(f, g)  i = Add(h, a)
        j = Mul(i, b)  k = Relu(j)  l = Sub(k, c)  m = Mul(l, l)  o = Min(m, e)
        y = ReduceSum(o, axis) }""",
        axis=i64([1]),
    )
    a, b, c = torch.randn(4096, 512), torch.randn(4096, 512), torch.randn(512)
    e = (a - b) ** 2
    y = torch.minimum((((torch.maximum(e * c, (a - b).abs()) + a) * b).relu() - c) ** 2, e).sum(
        1, keepdim=True
    )
    write(out / "elementwise_chain", chain, ([a.numpy(), b.numpy(), c.numpy()], [y.numpy()]))


def operators(out: Path) -> None:
    for opset, share in ((11, 1 / 12), (13, 1 / 4)):
        write(
            out / f"softmax_default_axis_opset{opset}",
            parse("(float[2,3,4] x) => (float[2,3,4] y) { y = Softmax(x) }", opset),
            ([f32(np.zeros((2, 3, 4)))], [f32(np.full((2, 3, 4), share))]),
        )
    write(
        out / "gather_negative_indices",
        parse("(float[4] x, int64[3] i) => (float[3] y) { y = Gather(x, i) }"),
        ([f32([10, 11, 12, 13]), i64([-1, -4, 1])], [f32([13, 10, 11])]),
    )
    write(
        out / "slice_backward",
        parse(
            "(float[6] x, int64[1] a, int64[1] b, int64[1] step) => (float[n] y) {"
            " y = Slice(x, a, b, axis, step) }",
            axis=i64([0]),
        ),
        ([f32(range(6)), i64([5]), i64([0]), i64([-2])], [f32([5, 3, 1])]),
        ([f32(range(6)), i64([-1]), i64([-(2**63)]), i64([-1])], [f32([5, 4, 3, 2, 1, 0])]),
    )
    write(
        out / "reduce_without_axes",
        parse(
            """(float[2,2] x) => (float total, float[2,2] squares) {
                   total = ReduceSum<keepdims=0>(x)
                   squares = ReduceSumSquare<keepdims=0, noop_with_empty_axes=1>(x) }""",
            18,
        ),
        ([f32([[1, 2], [3, 4]])], [f32(10), f32([[1, 4], [9, 16]])]),
    )
    write(
        out / "gru_reset_placement",
        parse(
            """(float[1,1,1] x) => (float[1,1,1,1] a, float[1,1,1,1] b) {
                   a = GRU<hidden_size=1>(x, w, w, bias)
                   b = GRU<hidden_size=1, linear_before_reset=1>(x, w, w, bias) }""",
            w=f32([0] * 3, 1, 3, 1),
            bias=f32([[0, 0, 0, 0, 0, 1]]),
        ),
        ([f32(0, 1, 1, 1)], [f32(np.tanh(1) / 2, 1, 1, 1, 1), f32(np.tanh(0.5) / 2, 1, 1, 1, 1)]),
    )
    write(
        out / "maxpool_ceil_drops_empty_window",
        parse(
            "(float[1,1,5] x) => (float[1,1,3] y) {"
            " y = MaxPool<kernel_shape=[2], strides=[2], pads=[1,1], ceil_mode=1>(x) }",
            22,
        ),
        ([f32(range(1, 6), 1, 1, 5)], [f32([1, 3, 5], 1, 1, 3)]),
    )
    write(
        out / "averagepool_overhang",
        parse(
            "(float[1,1,3] x) => (float[1,1,2] y) {"
            " y = AveragePool<kernel_shape=[2], strides=[2], ceil_mode=1,"
            " count_include_pad=1>(x) }"
        ),
        ([f32([2, 4, 6], 1, 1, 3)], [f32([3, 6], 1, 1, 2)]),
    )
    write(
        out / "conv_same_with_dilation",
        parse(
            "(float[1,1,5] x) => (float[1,1,5] y) {"
            ' y = Conv<auto_pad="SAME_UPPER", dilations=[2]>(x, w) }',
            w=f32([1] * 3, 1, 1, 3),
        ),
        ([f32(range(1, 6), 1, 1, 5)], [f32([4, 6, 9, 6, 8], 1, 1, 5)]),
    )


def rewrites(out: Path) -> None:
    x = f32(range(6), 1, 2, 3)
    write(
        out / "common_subexpression",
        parse(
            "(float[1,2,3] a, float[1,2,3] b) => (float[1,2,3] e) {"
            " c = Add(a, b)  d = Add(a, b)  e = Add(c, d) }"
        ),
        ([x, x + 1], [4 * x + 2]),
    )
    write(
        out / "zero_pad_before_maxpool",
        parse(
            "(float[1,1,2,2] x) => (float[1,1,2,2] y) {"
            " p = Pad(x, pads)  y = MaxPool<kernel_shape=[2,2], strides=[2,2]>(p) }",
            pads=i64([0, 0, 1, 1] * 2),
        ),
        ([f32([-1, -2, -3, -4], 1, 1, 2, 2)], [f32([0] * 4, 1, 1, 2, 2)]),
    )
    write(
        out / "transposed_gemm_bias",
        parse(
            "(float[2,2] c) => (float[2,2] y) { t = Transpose(c)  y = Gemm(eye, eye, t) }",
            eye=f32(np.eye(2)),
        ),
        ([f32([[1, 2], [3, 4]])], [f32([[2, 3], [2, 5]])]),
    )
    write(
        out / "batchnorm_after_scaled_gemm",
        parse(
            """(float[1,1] x) => (float[1,1] y) { g = Gemm<beta=2.0>(x, w, one)
                   y = BatchNormalization<epsilon=1.0>(g, four, one, one, three) }""",
            w=f32([[3]]),
            one=f32([1]),
            three=f32([3]),
            four=f32([4]),
        ),
        ([f32([[1]])], [f32([[9]])]),
    )
    special = f32([1 + 2**-23, np.inf, -np.inf, np.nan, -0.0])
    write(
        out / "special_constants",
        parse("(float[5] x) => (float[5] y) { y = Mul(x, k) }", k=special),
        ([f32([1] * 5)], [special]),
    )


def dynamic(out: Path) -> None:
    write(
        out / "symbol_may_be_one",
        parse("(float[n,2] x) => (float[2,2] y) { y = Min(x, k) }", k=f32([[2, 2], [0, 9]])),
        ([f32([[1, 5]])], [f32([[1, 2], [0, 5]])]),
        ([f32([[1, 5], [7, 7]])], [f32([[1, 2], [0, 7]])]),
    )
    write(
        out / "data_dependent_size",
        parse(
            "(float[4] x) => (float y) {"
            " i = NonZero(x)  g = Gather(x, i)  y = ReduceSum<keepdims=0>(g) }"
        ),
        ([f32([0, 3, 0, 4])], [f32(7)]),
        ([f32([0] * 4)], [f32(0)]),
    )
    pagerank(out / "pagerank_loop", web(50, 200, 100), web(9, 30, 3), web(9, 30, 0))
    unrolled = web(50, 200, 3)
    inputs, outputs = with_result(PageRank(), unrolled)
    write(out / "pagerank_unrolled", export(PageRank(), unrolled), (inputs[:3], outputs))


def gradients(out: Path) -> None:
    stem = nn.Sequential(
        nn.Conv2d(3, 32, 3, 2, 1, bias=False),
        nn.ReLU6(),
        nn.Conv2d(32, 32, 3, 1, 1, groups=32, bias=False),
        nn.ReLU6(),
        nn.Conv2d(32, 16, 1, bias=False),
    )
    write_gradients(out / "mobilenet_v2_first_layers", stem, 6 * torch.randn(1, 3, 16, 16))
    write_gradients(
        out / "grouped_dilated_conv",
        nn.Conv2d(4, 6, 3, (2, 1), (2, 0), 2, groups=2),
        torch.randn(2, 4, 8, 7),
    )
    write_gradients(
        out / "overlapping_maxpool", nn.MaxPool1d(2, 1), torch.tensor([[[1.0, 9, 2, 3]]])
    )
    write_gradients(out / "saturated_softplus", nn.Softplus(), torch.tensor([-100.0, 0, 100]))
    write_gradients(out / "saturated_sigmoid", nn.Sigmoid(), torch.tensor([-100.0, -90, 0, 90]))


def sparse(out: Path) -> None:
    for name, size, conv in (
        ("conv_stride3", 50, nn.Conv2d(3, 1, 3, 3, 1, bias=False)),
        ("conv_unpadded", 9, nn.Conv2d(8, 8, 3)),
        ("pointwise_stride2", 9, nn.Conv2d(16, 12, 1, 2)),
    ):
        conv.weight.data *= torch.rand_like(conv.weight) > 0.7
        x = (torch.randn(1, conv.in_channels, size, size),)
        write(out / name, export(conv, x), with_result(conv, x))
    w = np.zeros((4, 4), np.float32)
    w[2, 0], w[0, 1] = 1, 2
    write(
        out / "blocks_found_out_of_order",
        parse("(float[1,4] x) => (float[1,4] y) { y = MatMul(x, w) }", w=w),
        ([f32([[1, 2, 3, 4]])], [f32([[3, 2, 0, 0]])]),
    )


def emit(out: Path) -> None:
    """One of each kind of call that `tenon emit` writes, under names that are awkward in C++."""
    rng = np.random.default_rng(0)
    model = parse(
        """(float[1,2,5,5] x, int64[2] i) => (float[1,3] y, int64[1,2] best, bool[2] flags) {
        c = Conv<pads=[1,0,0,1], strides=[2,1]>(x, w, b)  r = LeakyRelu(c)
        p = AveragePool<kernel_shape=[2,2], ceil_mode=1>(r)  s = Slice(p, start, to, axis, step)
        t = Transpose<perm=[0,2,3,1]>(s)  n = LayerNormalization(t, b, b)  d = Sub(t, n)
        e = Sub(n, d)  q = CumSum(e, two)  g = Gather<axis=2>(q, i)  j = Concat<axis=1>(g, g)
        m = ReduceMean<keepdims=0>(j, middle)  l = Gemm<transB=1>(m, v, b)  y = Softmax(l)
        values, best = TopK(l, k)  f = Cast<to=1>(i)  flags = Less(f, limits) }""",
        w=f32(rng.normal(size=(3, 2, 3, 3))),
        b=f32([0.5, -1, 2]),
        v=f32(rng.normal(size=(3, 3))),
        limits=f32([np.inf, np.nan]),
        two=i64(2),
        k=i64([2]),
        middle=i64([1, 2]),
        to=i64([-100]),
        axis=i64([3]),
        step=i64([-2]),
        start=i64([-1]),
    )
    awkward = {"x": 'x"); } /* \\', "i": "int", "w": "9 é\n??/", "b": "errno", "y": "*/ y\\"}
    for item in [*model.graph.input, *model.graph.output, *model.graph.initializer]:
        item.name = awkward.get(item.name, item.name)
    for node in model.graph.node:
        node.name = f"{node.output[0]}\n#error"
        node.input[:] = [awkward.get(name, name) for name in node.input]
        node.output[:] = [awkward.get(name, name) for name in node.output]
    inputs: Arrays = [f32(rng.normal(size=(1, 2, 5, 5))), i64([1, -2])]
    session = onnxruntime.InferenceSession(model.SerializeToString())
    outputs = session.run(None, {awkward["x"]: inputs[0], awkward["i"]: inputs[1]})
    write(out / "many_operators", model, (inputs, outputs))


if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    warnings.simplefilter("ignore")
    torch.manual_seed(0)
    if "--large" in sys.argv:
        large(Path(sys.argv[1]))
    else:
        for group in (operators, rewrites, dynamic, gradients, sparse, emit):
            group(Path(sys.argv[1]) / group.__name__)
