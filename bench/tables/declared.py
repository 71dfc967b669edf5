"""Eager expressions and declared models: their speed beside Eigen, and the time to compile them."""

import json
import statistics
import tempfile
from collections import defaultdict
from pathlib import Path

import neon_tiles

from tables.setup import Lines, Setup, head, number, output_of, row, run, table, times

# Prints the microseconds of a model with 17 inputs and 7 outputs, and then those of its Jacobian.
JACOBIAN = """#include <cstdio>
#include <tenon/bench/latency.hpp>
#include <tenon/tenon.hpp>
#ifdef WITH_JACOBIAN
#include <tenon/grad.hpp>
#endif
using namespace tenon;

template <Index Outputs> constexpr auto dense(auto x, const Text& name) {
  return linear(x, param<float, Outputs, x.extent(-1)>(x.graph(), name + ".weight"),
                param<float, Outputs>(x.graph(), name + ".bias"));
}
constexpr auto net = graph([](Graph& g) {
  const auto x = input<float, 1, 17>(g, "x");
#ifdef RECURRENT
  const auto h = input<float, 1, 64>(g, "h");
  const auto [y, last] = gru(x, param<float, 192, 17>(g, "wi"), param<float, 192, 64>(g, "wh"),
                             param<float, 192>(g, "bi"), param<float, 192>(g, "bh"), h);
  return dense<7>(y, "head");
#else
  return dense<7>(tanh(dense<64>(tanh(dense<64>(x, "first")), "second")), "head");
#endif
});
#ifdef RECURRENT
#define INPUTS x, h
#else
#define INPUTS x
#endif

void print_time(const auto& run) {
  std::printf("%g ", detail::measure_latency(run, 0.05).median_us);
}

int main() {
  Weights weights;
  const Graph whole = net;
  for (const NodeId id : whole.params()) {
    Array weight(DType::f32, whole[id].shape);
    for (Index i = 0; i < weight.size(); ++i) weight.set(i, (i * 37 % 19 - 9) * 0.02);
    weights.emplace(whole[id].name, weight);
  }
  static Tensor<float, 1, 17> x;
  static Tensor<float, 1, 64> h;
  static Tensor<float, 1, 7> y;
  static Tensor<float, 1, 7, 1, 17> slopes;
  asm volatile("" : : "r"(&x), "r"(&h), "r"(&y), "r"(&slopes) : "memory");
  Model<net> model(weights);
  print_time([&] { model(INPUTS, y); });
#ifdef WITH_JACOBIAN
  Model<jacobian<"x">(net)> derived(weights);
  print_time([&] { derived(INPUTS, y, slopes); });
#endif
}
"""


def beside_eigen(setup: Setup, target: str) -> Lines:
    """Those programs print lines of a name, a side, Tenon's time and the peers' ratios."""
    program = setup.program(target)
    ratios: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    for _ in range(setup.rounds):
        suffix = ""
        for line in output_of([program]).splitlines():
            name, cells = line[:12].strip(), line[12:].split()
            if cells[0] == "side":
                suffix = f", {name}" if name in ("float", "double") else ""
            elif cells[0].isdigit() and name != "mlp_tiny":
                ratios[name + suffix][cells[0]].append(float(cells[2].removesuffix("x")))
    yield from head("side", *next(iter(ratios.values())))
    for name, sides in ratios.items():
        yield row(name, *(times(statistics.median(rounds)) for rounds in sides.values()))


@table
def eager(setup: Setup) -> Lines:
    return beside_eigen(setup, "bench_eager")


@table
def linalg(setup: Setup) -> Lines:
    return beside_eigen(setup, "bench_linalg")


@table
def kalman(setup: Setup) -> Lines:
    program = setup.program("bench_kalman")
    rounds = [output_of([program]).split()[2:4] for _ in range(setup.rounds)]
    us = statistics.median(float(ours) for ours, _ in rounds)
    ratio = statistics.median(float(peer.removesuffix("x")) for _, peer in rounds)
    yield from head("work", "µs", "Eigen")
    yield row("the correction of a Kalman filter", number(us), times(ratio))


@table
def jacobians(setup: Setup) -> Lines:
    source = setup.work / "jacobian.cpp"
    source.write_text(JACOBIAN)
    yield from head("model", "forward, µs", "Jacobian, in forward passes", "added compile time")
    kinds = {"two hidden layers of 64": [], "one step of a GRU of 64": ["-DRECURRENT"]}
    for name, flags in kinds.items():
        _, alone = setup.compiled(source, *flags)
        program, both = setup.compiled(source, *flags, "-DWITH_JACOBIAN")
        rounds = [[float(us) for us in output_of([program]).split()] for _ in range(setup.rounds)]
        forward = statistics.median(forward for forward, _ in rounds)
        passes = statistics.median(derived / forward for forward, derived in rounds)
        yield row(name, number(forward), f"{passes:.1f}", f"{both / alone - 1:.0%}")


@table
def products(setup: Setup) -> Lines:
    shapes = ["m:256/k:256/n:256", "m:128/k:384/n:1536", "m:1024/k:1024/n:1024"]
    command: list[str | Path] = [setup.program("bench_gemm"), "--benchmark_format=json"]
    command += [f"--benchmark_filter=product/(plain|packed)/({'|'.join(shapes)})"]
    command += ["--benchmark_min_time=0.05", f"--benchmark_repetitions={setup.rounds}"]
    shares = {
        entry["name"]: entry["%peak"] for entry in json.loads(output_of(command))["benchmarks"]
    }
    yield from head("product", "share of the peak", "with weights packed beforehand")
    for shape in shapes:
        cells = (f"{shares[f'product/{form}/{shape}_median']:.0f}%" for form in ("plain", "packed"))
        yield row(" x ".join(part[2:] for part in shape.split("/")), *cells)


@table
def neon(_: Setup) -> Lines:
    return neon_tiles.table()


@table
def compile_times(setup: Setup) -> Lines:
    (case,) = setup.zoo(["mobilenet_v2"])
    with tempfile.TemporaryDirectory() as prefix:
        run(["cmake", "--install", setup.build, "--prefix", prefix])
        printed = setup.script("compile_times.py", case / "model.onnx", "--installed", prefix)
    yield from printed.strip().splitlines()
