#!/usr/bin/env python3
"""Fit the constants that choose a convolution's algorithm to times measured within whole models.

Each model runs with all its convolutions pinned to each algorithm in turn. The formulas are those
of `direct_time` and `winograd_time` in kernels/conv/winograd/spec.hpp, and the constants have their
names there. The script also times each width of the register tile, for `panel_row_cost`.
"""

import argparse
import itertools
import json
import math
import re
import statistics
import tempfile
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import onnx
from tuning import input_options, run

ALGORITHMS = {"direct": 0, "winograd_2": 2, "winograd_4": 4}
SIGNATURE = re.compile(r"conv float32 \[[\d,]+\] \[(\d+),(\d+),3,3\] -> \[(\d+),\d+,(\d+),(\d+)\]")
FLOAT_BYTES = 4

# The microseconds of a layer, by its signature and then by the choice that was pinned.
Times = dict[str, dict[str, float]]


class Constants(NamedTuple):
    transform_steps: int
    sum_steps: int
    unhidden_part: int
    streamed_bytes_per_step: float


GRID = (range(2, 33, 2), range(0, 25, 4), (1, 2, 3, 4, 8), (1.5, 2, 2.5, 3, 4, 5, 6, 8))


@dataclass(frozen=True)
class Layer:
    """A 3x3 convolution of one group, and its time for each side of Winograd's tile."""

    outputs: int
    inputs: int
    batch: int
    height: int
    width: int
    times: dict[int, float]

    def cost(self, tile: int, lanes: int, k: Constants) -> float:
        vectors = math.ceil(self.outputs / lanes)
        points = (tile + 2) ** 2
        weights = points * self.inputs * vectors
        streaming = weights * lanes * FLOAT_BYTES / k.streamed_bytes_per_step
        if tile == 0:
            weights = 9 * self.inputs * vectors
            streaming = weights * lanes * FLOAT_BYTES / k.streamed_bytes_per_step
            return max(self.batch * self.height * self.width * weights, streaming)
        points *= self.batch * math.ceil(self.height / tile) * math.ceil(self.width / tile)
        products = points * (self.inputs + k.sum_steps) * vectors
        transforms = points * (math.ceil(self.inputs / lanes) + vectors) * k.transform_steps
        return transforms + max(products, streaming) + min(products, streaming) / k.unhidden_part


def measure(case: Path, choices: Sequence[str], options: argparse.Namespace) -> Times:
    """Leaves out a layer that did not take its choice, or that ran as part of a pipeline."""
    model = onnx.load(case / "model.onnx")
    weights = [node.input[1] for node in model.graph.node if node.op_type == "Conv"]
    pins = model.metadata_props.add(key="tenon.pins")
    samples: dict[tuple[str, str], list[float]] = defaultdict(list)
    with tempfile.TemporaryDirectory() as folder:
        files = [Path(folder, f"{number}.onnx") for number in range(len(choices))]
        for choice, file in zip(choices, files, strict=True):
            pins.value = "".join(f"{choice} alone=true: {weight}\n" for weight in weights)
            onnx.save(model, file)
        for _, (choice, file) in itertools.product(
            range(options.rounds), zip(choices, files, strict=True)
        ):
            timing = ["--profile", "--json", "--seconds", options.seconds, *input_options(case)]
            for step in json.loads(run(options.tenon, "bench", file, *timing))["profile"]:
                if step["kernel"] == "conv" and set(choice.split()) <= set(step["choice"].split()):
                    samples[step["layer"], choice].append(step["us"] / step["calls"])
    times: Times = defaultdict(dict)
    for (layer, choice), values in samples.items():
        times[layer][choice] = min(values)  # noise only ever adds time
    return times


def layers_of(times: Times) -> list[Layer]:
    layers = []
    for signature, by_choice in times.items():
        match = SIGNATURE.fullmatch(signature)
        by_tile = {tile: by_choice.get(f"algorithm={name}", 0) for name, tile in ALGORITHMS.items()}
        if match and all(by_tile.values()) and f",{match[2]}," in signature.partition("]")[0]:
            outputs, inputs, batch, height, width = map(int, match.groups())
            layers.append(Layer(outputs, inputs, batch, height, width, by_tile))
    return layers


def misfit(layers: Sequence[Layer], lanes: int, k: Constants) -> float:
    """Only the ratios within a layer decide a choice, so each layer has its own unit of time."""
    errors = []
    for layer in layers:
        logs = [math.log(time / layer.cost(tile, lanes, k)) for tile, time in layer.times.items()]
        errors += [(value - sum(logs) / len(logs)) ** 2 for value in logs]
    return math.sqrt(sum(errors) / len(errors))


def print_algorithms(layers: Sequence[Layer], lanes: int) -> None:
    fitted = min(
        itertools.starmap(Constants, itertools.product(*GRID)),
        key=lambda k: misfit(layers, lanes, k),
    )
    print(f"{fitted}: off by {misfit(layers, lanes, fitted):.1%} over {len(layers)} layers")
    print("layer: us for direct, F(2,3) and F(4,3); then the fitted choice over the best")
    for layer in layers:
        costs = {tile: layer.cost(tile, lanes, fitted) for tile in layer.times}
        loss = layer.times[min(costs, key=costs.__getitem__)] / min(layer.times.values())
        times = " ".join(f"{time:.0f}" for time in layer.times.values())
        print(f"  {layer.inputs} to {layer.outputs} at {layer.height}x{layer.width}: ", end="")
        print(f"{times}; {loss:.2f}")


def print_widths(times: Times, widths: Sequence[str]) -> None:
    whole = [layer for layer in times.values() if all(width in layer for width in widths)]
    for width in widths if whole else []:
        ratio = statistics.median(layer[width] / layer[widths[-1]] for layer in whole)
        print(f"{width}: {ratio:.3f} of the widest tile's time, over {len(whole)} layers")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="+", type=Path, help="folders in the ONNX test layout")
    parser.add_argument("--tenon", default="build/bin/tenon")
    parser.add_argument("--lanes", type=int, default=8, help="floats in a vector: 16 with AVX-512")
    parser.add_argument("--widest", type=int, default=3, help="vectors in a tile; 0 times none")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--seconds", type=float, default=0.5, help="of each run")
    options = parser.parse_args()
    widths = [f"algorithm=direct tile_vectors={n}" for n in range(1, options.widest + 1)]
    times: Times = {}
    for case in options.cases:
        times |= measure(case, [f"algorithm={name}" for name in ALGORITHMS] + widths, options)
    if layers := layers_of(times):
        print_algorithms(layers, options.lanes)
    print_widths(times, widths)


if __name__ == "__main__":
    main()
