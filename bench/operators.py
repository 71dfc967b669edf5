#!/usr/bin/env python3
"""Sweep the ONNX operators for cliffs: time each alone beside ONNX Runtime, and check its values.

Each case of operator_cases.py runs on one thread, at an ordinary size and at ten times that, under
a cap on memory. A ratio is the peer's least time over Tenon's, so above 1 Tenon is faster. The
least time needs only a few runs, and other work on the machine moves it least.
"""

import argparse
import json
import math
import re
import resource
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from compare import Run, bench_command, load_onnxruntime
from onnx import helper, numpy_helper
from operator_cases import FAMILIES, Array, Case, Weight

ROOT = Path(__file__).resolve().parent.parent
THRESHOLDS = (1, 0.5, 0.2)
MOST_SECONDS = 20
# The engines take turns again unless Tenon leads by more than a busy machine would explain.
MOST_ROUNDS = 3
CLEAR_LEAD = 1.5
PEER_ADDRESS_SPACE = 8 << 30


@dataclass(frozen=True)
class Outcome:
    case: str
    operator: str
    ratio: float  # zero after a fault
    fault: str = ""


def make_model(case: Case) -> tuple[onnx.ModelProto, dict[str, Array]]:
    domain, _, name = case.operator.rpartition(".")
    names = ["" if operand is None else f"x{i}" for i, operand in enumerate(case.operands)]
    outputs = [f"y{i}" for i in range(case.outputs)]
    node = helper.make_node(name, names, outputs, domain=domain, **case.attributes)
    results = [helper.make_empty_tensor_value_info(output) for output in outputs]
    graph = helper.make_graph([node], "case", [], results)
    feeds = {}
    for name, operand in zip(names, case.operands, strict=True):
        if isinstance(operand, Weight):
            graph.initializer.append(numpy_helper.from_array(operand.value, name))
        elif operand is not None:
            element = helper.np_dtype_to_tensor_dtype(operand.dtype)
            graph.input.append(helper.make_tensor_value_info(name, element, operand.shape))
            feeds[name] = np.array(operand, order="C")
    opsets = [helper.make_opsetid("", case.opset), helper.make_opsetid("com.microsoft", 1)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=10), feeds


def write_case(case: Case, folder: Path) -> Run:
    """Writes it with the peer's results, and returns what runs it on the peer."""
    model, feeds = make_model(case)
    data = folder / "test_data_set_0"
    data.mkdir()
    onnx.save(model, folder / "model.onnx")
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    outputs = onnxruntime.InferenceSession(folder / "model.onnx", options).run(None, feeds)
    outputs = case.expected or outputs
    for kind, arrays in (("input", feeds.values()), ("output", outputs)):
        for i, array in enumerate(arrays):
            onnx.save_tensor(numpy_helper.from_array(array), str(data / f"{kind}_{i}.pb"))
    return load_onnxruntime(folder / "model.onnx", list(feeds.values()), 1)


def least_microseconds(run: Run, seconds: float) -> float:
    times: list[float] = []
    while len(times) < 3 or sum(times) < seconds:
        start = time.perf_counter()
        run()
        times.append(time.perf_counter() - start)
    return min(times) * 1e6


def output_of(command: list[str], options: argparse.Namespace) -> str:
    capped = [*command, "--max-memory", options.max_memory]
    done = subprocess.run(capped, capture_output=True, text=True, timeout=MOST_SECONDS, check=False)
    if done.returncode != 0:
        raise RuntimeError((done.stderr + "it crashed").splitlines()[0])
    return done.stdout


def measure(case: Case, title: str, options: argparse.Namespace) -> Outcome | None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        try:
            peer = write_case(case, folder)
        except Exception as error:  # Its errors have no common base.
            print(f"{title:48}  the peer refuses it: {str(error)[:100]}", flush=True)
            return None
        ours, theirs, fault = math.inf, math.inf, ""
        try:
            bench = [*bench_command(options.tenon, folder, 1), "--seconds", str(options.seconds)]
            for _ in range(MOST_ROUNDS):
                theirs = min(theirs, least_microseconds(peer, options.seconds))
                ours = min(ours, json.loads(output_of(bench, options))["min_us"])
                if theirs > CLEAR_LEAD * ours:
                    break
            output_of([str(options.tenon), "check", name, "--threads", "1"], options)
        except RuntimeError as error:
            fault = str(error).replace(name, "")
        except subprocess.TimeoutExpired:
            fault = f"it takes over {MOST_SECONDS} s"
    print(f"{title:48}{ours:12.1f}{theirs:12.1f}{theirs / ours:8.2f}x  {fault}", flush=True)
    return Outcome(title, case.operator, 0 if fault else theirs / ours, fault)


def summarize(outcomes: list[Outcome]) -> None:
    """An operator counts by its worst case."""
    worst: dict[str, Outcome] = {}
    for outcome in sorted(outcomes, key=lambda outcome: outcome.ratio):
        worst.setdefault(outcome.operator, outcome)
    print(f"\n{len(outcomes)} cases of {len(worst)} operators")
    for limit in THRESHOLDS:
        cases, operators = (
            sum(outcome.ratio < limit for outcome in group) for group in (outcomes, worst.values())
        )
        print(f"below {limit}x: {cases} cases of {operators} operators")
    for outcome in worst.values():
        if outcome.ratio < 1:
            print(f"{outcome.ratio:8.2f}x  {outcome.case}  {outcome.fault}")


def documented_operators() -> set[str]:
    table = (ROOT / "docs/onnx.md").read_text().partition("\n## Operators\n")[2]
    return set(re.findall(r"^\| (\S+) \| \d+ \|", table, re.MULTILINE))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pattern", nargs="?", default="", help="a regex of the cases to run")
    parser.add_argument("--tenon", type=Path, default=ROOT / "build/bin/tenon")
    parser.add_argument("--scales", nargs="+", type=int, default=[1, 10])
    parser.add_argument("--seconds", type=float, default=0.02, help="for each engine and case")
    parser.add_argument("--max-memory", default="1000", help="Tenon's cap, in megabytes")
    options = parser.parse_args()
    resource.setrlimit(resource.RLIMIT_AS, (PEER_ADDRESS_SPACE, PEER_ADDRESS_SPACE))
    onnxruntime.set_default_logger_severity(4)

    print(f"{'case':48}{'tenon us':>12}{'peer us':>12}{'ratio':>9}")
    outcomes = []
    for make in FAMILIES:
        for scale in options.scales:
            for case in make(scale):
                title = f"{case.title} x{scale}"
                if re.search(options.pattern, title) and (outcome := measure(case, title, options)):
                    outcomes.append(outcome)
    summarize(outcomes)
    if not options.pattern:
        untimed = documented_operators() - {outcome.operator for outcome in outcomes}
        print("\nNot timed:", *sorted(untimed))
    return int(any(outcome.fault for outcome in outcomes))


if __name__ == "__main__":
    sys.exit(main())
