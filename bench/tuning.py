#!/usr/bin/env python3
"""Tune each model, and print its tuned speed over its untuned speed as a Markdown table.

The ratio comes from `tenon versus`, in a new process, so the search has no part in it.
"""

import argparse
import json
import statistics
import subprocess
import tempfile
from pathlib import Path

from compare import input_files


def run(*words: object) -> str:
    command = [str(word) for word in words]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def input_options(case: Path) -> list[object]:
    return [word for file in input_files(case) for word in ("-i", file)]


def table_row(case: Path, options: argparse.Namespace, folder: Path) -> str | None:
    """None if tuning keeps no choice."""
    model, tuned, results = case / "model.onnx", folder / "tuned.onnx", folder / "times.json"
    shared = [*input_options(case), "--threads", options.threads]
    report = run(options.tenon, "tune", model, "-o", tuned, "--seconds", options.seconds, *shared)
    if options.reports:
        options.reports.mkdir(parents=True, exist_ok=True)
        (options.reports / f"{case.name}.txt").write_text(report)
    if "the model gains" not in report:
        return None
    timing = ["--seconds", options.check_seconds, "--benchmark-out", results]
    verdict = run(options.tenon, "versus", model, tuned, *timing, *shared).split("  ")[-1].strip()
    entries = json.loads(results.read_text())["benchmarks"]
    old, new = (
        [entry["real_time"] for entry in entries if entry["name"] == name]
        for name in ("old/model", "new/model")
    )
    gain = statistics.median(a / b for a, b in zip(old, new, strict=True))
    return f"| {case.name} | {statistics.median(old) / 1e6:.3g} | {gain:.2f} | {verdict} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="+", type=Path, help="folders in the ONNX test layout")
    parser.add_argument("--tenon", default="build/bin/tenon")
    parser.add_argument("--seconds", type=float, default=60, help="of tuning, for each model")
    parser.add_argument("--check-seconds", type=float, default=5, help="of timing the result")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--reports", type=Path, help="a folder for each model's gains by layer")
    options = parser.parse_args()
    print("| model | untuned ms | tuned over untuned speed | interval |\n|---|---|---|---|")
    unchanged = []
    with tempfile.TemporaryDirectory() as folder:
        for case in options.cases:
            if row := table_row(case, options, Path(folder)):
                print(row, flush=True)
            else:
                unchanged.append(case.name)
    if unchanged:
        print(f"\nNo choice was kept for {', '.join(unchanged)}.")


if __name__ == "__main__":
    main()
