#!/usr/bin/env python3
"""Time Tenon beside ONNX Runtime and OpenVINO, on folders in the ONNX test layout.

The engines take turns for several rounds, and the median round counts. A ratio is the peer's time
over Tenon's, so above 1 Tenon is faster. The peers are called from Python with their inputs bound
beforehand, which leaves a few microseconds of overhead in their times.
"""

import argparse
import json
import statistics
import subprocess
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import onnx
from numpy.typing import NDArray
from onnx import numpy_helper

Run = Callable[[], object]
Inputs = list[NDArray[Any]]

# Idle workers spin for a while, and would take a core from the next engine.
SETTLE_SECONDS = 0.1


def input_files(case: Path) -> list[Path]:
    files = (case / "test_data_set_0").glob("input_*.pb")
    return sorted(files, key=lambda file: int(file.stem.removeprefix("input_")))


def load_onnxruntime(model: Path, inputs: Inputs, threads: int) -> Run:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 3
    session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    binding = session.io_binding()
    for info, array in zip(session.get_inputs(), inputs, strict=True):
        binding.bind_cpu_input(info.name, array)
    for info in session.get_outputs():
        binding.bind_output(info.name)
    return lambda: session.run_with_iobinding(binding)


def load_openvino(model: Path, inputs: Inputs, threads: int) -> Run:
    import openvino

    settings = {
        "INFERENCE_PRECISION_HINT": "f32",
        "INFERENCE_NUM_THREADS": threads,
        "PERFORMANCE_HINT": "LATENCY",
        "ENABLE_HYPER_THREADING": True,
    }
    request = openvino.Core().compile_model(model, "CPU", settings).create_infer_request()
    request.infer(inputs)
    return lambda: request.infer(share_outputs=True)


PEERS = {"onnxruntime": load_onnxruntime, "openvino": load_openvino}


def time_peer(run: Run, seconds: float) -> float:
    """The median time of one call, in microseconds."""
    run()
    times: list[float] = []
    deadline = time.perf_counter() + seconds
    while len(times) < 3 or time.perf_counter() < deadline:
        start = time.perf_counter()
        run()
        times.append(time.perf_counter() - start)
    time.sleep(SETTLE_SECONDS)
    return statistics.median(times) * 1e6


def time_tenon(tenon: Path, case: Path, threads: int, seconds: float) -> float:
    command = [str(tenon), "bench", str(case / "model.onnx"), "--json"]
    command += ["--threads", str(threads), "--seconds", str(seconds)]
    for file in input_files(case):
        command += ["-i", str(file)]
    report = subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout
    return float(json.loads(report)["median_us"])


def compare(case: Path, threads: int, options: argparse.Namespace) -> str:
    """One row of the table."""
    inputs = [numpy_helper.to_array(onnx.load_tensor(str(file))) for file in input_files(case)]
    peers = [PEERS[name](case / "model.onnx", inputs, threads) for name in options.peers]
    time.sleep(SETTLE_SECONDS)
    rounds = [
        [time_tenon(options.tenon, case, threads, options.seconds)]
        + [time_peer(peer, options.seconds) for peer in peers]
        for _ in range(options.rounds)
    ]
    ours, *theirs = (statistics.median(times) for times in zip(*rounds, strict=True))
    columns = "".join(f"{peer:16.2f}{peer / ours:7.2f}x" for peer in theirs)
    return f"{case.resolve().name:24}{threads:8}{ours:12.2f}{columns}"


def main() -> None:
    built = Path(__file__).resolve().parent.parent / "build/bin/tenon"
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="+", type=Path, help="folders as zoo.py writes them")
    parser.add_argument("--tenon", type=Path, default=built, help="the command to time")
    parser.add_argument("--threads", nargs="+", type=int, default=[1, 2])
    parser.add_argument("--peers", nargs="+", choices=list(PEERS), default=list(PEERS))
    parser.add_argument("--seconds", type=float, default=0.3, help="for each engine in each round")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()

    titles = "".join(f"{name + ' us':>16}{'ratio':>8}" for name in options.peers)
    print(f"{'model':24}{'threads':>8}{'tenon us':>12}{titles}")
    for case in options.cases:
        for threads in options.threads:
            print(compare(case, threads, options), flush=True)


if __name__ == "__main__":
    main()
