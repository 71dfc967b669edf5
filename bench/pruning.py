#!/usr/bin/env python3
"""Prune dense models by ever more, and plot how much faster Tenon runs them.

Each point is `tenon sparsify --prune FRACTION --block SHAPE`, without --force, against the dense
model. All the files take turns for several rounds, and the best time of each counts.
"""

import argparse
import json
import subprocess
from pathlib import Path

BLOCKS = {"4x1": "4x1 blocks", "1x1": "unstructured"}
PERCENTS = [50, 60, 70, 80, 90, 95]

Gains = dict[str, list[float]]


def pruned_file(options: argparse.Namespace, case: Path, block: str, percent: int) -> Path:
    path: Path = options.work / f"{case.name}-{block}-{percent}.onnx"
    if not path.exists():
        command = [options.tenon, "sparsify", case / "model.onnx", "-o", path]
        command += ["--block", block, "--prune", str(percent / 100)]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    return path


def best_time(options: argparse.Namespace, model: Path) -> float:
    command = [options.tenon, "bench", model, "--json", "--seconds", str(options.seconds)]
    return float(json.loads(subprocess.check_output(command))["min_us"])


def measure(options: argparse.Namespace, case: Path) -> Gains:
    dense = case / "model.onnx"
    pruned = {block: [pruned_file(options, case, block, p) for p in PERCENTS] for block in BLOCKS}
    files = [dense, *(path for paths in pruned.values() for path in paths)]
    rounds = [{path: best_time(options, path) for path in files} for _ in range(options.rounds)]
    best = {path: min(times[path] for times in rounds) for path in files}
    return {block: [best[dense] / best[path] for path in paths] for block, paths in pruned.items()}


def plot(results: dict[str, Gains], path: Path) -> None:
    from matplotlib import pyplot

    pyplot.rcParams["svg.fonttype"] = "none"
    figure, panels = pyplot.subplots(
        1, len(results), figsize=(4 * len(results), 3), sharey=True, squeeze=False
    )
    for panel, (name, gains) in zip(panels[0], results.items(), strict=True):
        for block, label in BLOCKS.items():
            panel.plot(PERCENTS, gains[block], marker="o", label=label)
        panel.axhline(1, color="grey", linewidth=0.5)
        panel.set(title=name, xlabel="zeros, %", xticks=PERCENTS)
    panels[0][0].set_ylabel("times as fast as dense")
    panels[0][0].legend()
    figure.savefig(path, bbox_inches="tight", metadata={"Date": None})


def main() -> None:
    built = Path(__file__).resolve().parent.parent / "build/bin/tenon"
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="+", type=Path, help="folders in the ONNX test layout")
    parser.add_argument("--work", type=Path, required=True, help="keeps the pruned files")
    parser.add_argument("--plot", type=Path, help="a picture to write")
    parser.add_argument("--tenon", type=Path, default=built, help="the command to time")
    parser.add_argument("--seconds", type=float, default=0.1, help="for each file in each round")
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()

    options.work.mkdir(parents=True, exist_ok=True)
    results = {case.name: measure(options, case) for case in options.cases}
    print(f"{'zeros':36}" + "".join(f"{percent:6}%" for percent in PERCENTS))
    for name, gains in results.items():
        for block, label in BLOCKS.items():
            print(f"{name:22}{label:14}" + "".join(f"{gain:6.2f}x" for gain in gains[block]))
    if options.plot:
        plot(results, options.plot)


if __name__ == "__main__":
    main()
