#!/usr/bin/env python3
"""Time Tenon beside ONNX Runtime and OpenVINO, on folders in the ONNX test layout.

Each engine takes the data sets of a folder in turn, and its time is then the mean of a run; with
one data set, or with --first, it is the median.

The engines take turns for several rounds. A ratio is the median over the rounds of the peer's time
over Tenon's, so above 1 Tenon is faster. The peers are called from Python with their inputs bound
beforehand, which leaves a few microseconds of overhead in their times.
"""

import argparse
import itertools
import json
import multiprocessing
import os
import shutil
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import onnx
from numpy.typing import NDArray
from onnx import numpy_helper

Run = Callable[[], object]
Inputs = list[NDArray[Any]]

# Idle workers spin for a while, and would take a core from the next engine.
SETTLE_SECONDS = 0.06


def input_files(case: Path, data_set: int = 0) -> list[Path]:
    files = (case / f"test_data_set_{data_set}").glob("input_*.pb")
    return sorted(files, key=lambda file: int(file.stem.removeprefix("input_")))


def read_inputs(case: Path, data_set: int = 0) -> Inputs:
    files = input_files(case, data_set)
    return [numpy_helper.to_array(onnx.load_tensor(str(file))) for file in files]


def count_data_sets(case: Path) -> int:
    return len(list(case.glob("test_data_set_*")))


def load_onnxruntime(model: Path, inputs: Inputs, threads: int, *later: Inputs) -> Run:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 3
    session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    if later or any(not info.type.startswith("tensor") for info in session.get_outputs()):
        # A bound output would keep the shape of its first run.
        names = [info.name for info in session.get_inputs()]
        feeds = itertools.cycle(dict(zip(names, each, strict=True)) for each in (inputs, *later))
        return lambda: session.run(None, next(feeds))
    binding = session.io_binding()
    for info, array in zip(session.get_inputs(), inputs, strict=True):
        binding.bind_cpu_input(info.name, array)
    for info in session.get_outputs():
        binding.bind_output(info.name)
    return lambda: session.run_with_iobinding(binding)


def load_openvino(model: Path, inputs: Inputs, threads: int, *later: Inputs) -> Run:
    import openvino

    settings = {
        "INFERENCE_PRECISION_HINT": "f32",
        "INFERENCE_NUM_THREADS": threads,
        "PERFORMANCE_HINT": "LATENCY",
        "ENABLE_HYPER_THREADING": True,
    }
    request = openvino.Core().compile_model(model, "CPU", settings).create_infer_request()
    request.infer(inputs)
    if later:
        feeds = itertools.cycle((inputs, *later))
        return lambda: request.infer(next(feeds), share_inputs=True, share_outputs=True)
    return lambda: request.infer(share_outputs=True)


def load_ncnn(model: Path, inputs: Inputs, threads: int, *later: Inputs) -> Run:
    """For one image. It needs the ncnn and pnnx packages."""
    import ncnn
    import pnnx

    net = ncnn.Net()
    net.opt.num_threads = threads
    net.opt.use_fp16_packed = net.opt.use_fp16_storage = net.opt.use_fp16_arithmetic = False
    net.opt.use_bf16_storage = net.opt.use_vulkan_compute = False
    with tempfile.TemporaryDirectory() as folder:
        shutil.copy(model, folder)
        convert = [pnnx.EXEC_PATH, model.name, "fp16=0"]
        subprocess.run(convert, cwd=folder, check=True, capture_output=True)
        converted = f"{folder}/{model.stem}.ncnn"
        if net.load_param(f"{converted}.param") or net.load_model(f"{converted}.bin"):
            raise RuntimeError(f"ncnn cannot load {model}")
    images = itertools.cycle(ncnn.Mat(each[0][0].copy()).clone() for each in (inputs, *later))

    def run() -> None:
        with net.create_extractor() as extractor:
            if extractor.input("in0", next(images)) or extractor.extract("out0")[0]:
                raise RuntimeError(f"ncnn cannot run {model}")

    return run


def load_tvm(model: Path, inputs: Inputs, threads: int, *later: Inputs) -> Run:
    """With its default schedules, not tuned."""
    os.environ["TVM_NUM_THREADS"] = str(threads)
    import tvm
    from tvm.relax.frontend.onnx import from_onnx

    processor = tvm.target.codegen.llvm_get_system_cpu()
    target = tvm.target.Target({"kind": "llvm", "mcpu": processor})
    program = tvm.compile(from_onnx(onnx.load(model)), target)
    main = tvm.relax.VirtualMachine(program, tvm.cpu())["main"]
    feeds = itertools.cycle([tvm.runtime.tensor(x) for x in each] for each in (inputs, *later))
    return lambda: main(*next(feeds))


PEERS = {
    "onnxruntime": load_onnxruntime,
    "openvino": load_openvino,
    "ncnn": load_ncnn,
    "tvm": load_tvm,
}
USUAL_PEERS = ("onnxruntime", "openvino")


def time_peer(run: Run, seconds: float, data_sets: int = 1) -> float:
    """The time of one call, in microseconds."""
    for _ in range(data_sets):
        run()
    times: list[float] = []
    deadline = time.perf_counter() + seconds
    while len(times) < 3 or len(times) % data_sets or time.perf_counter() < deadline:
        start = time.perf_counter()
        run()
        times.append(time.perf_counter() - start)
    time.sleep(SETTLE_SECONDS)
    return (statistics.median(times) if data_sets == 1 else statistics.fmean(times)) * 1e6


def bench_command(tenon: Path, case: Path, threads: int, data_sets: int = 1) -> list[str]:
    if data_sets > 1:
        folder = str(case.resolve())
        return [str(tenon.resolve()), "bench", folder, "--json", "--threads", str(threads)]
    command = [str(tenon.resolve()), "bench", str((case / "model.onnx").resolve()), "--json"]
    for file in input_files(case):
        command += ["-i", str(file.resolve())]
    return [*command, "--threads", str(threads)]


@dataclass(frozen=True)
class Trial:
    """How engines are timed against each other."""

    threads: int = 1
    peers: Sequence[str] = USUAL_PEERS
    seconds: float = 0.1
    rounds: int = 7
    data_sets: int = 1

    @property
    def figure(self) -> str:
        """Which of Tenon's times is compared."""
        return "median_us" if self.data_sets == 1 else "mean_us"


@dataclass(frozen=True)
class Comparison:
    """Medians over the rounds. `ours` has the figures that `tenon bench --json` prints."""

    ours: dict[str, float]
    peer_us: dict[str, float]
    ratios: dict[str, float]


def take_turns(command: list[str], case: Path, trial: Trial, folder: Path | None) -> Comparison:
    if trial.threads == 1 and hasattr(os, "sched_setaffinity"):
        # Cores differ in speed on a shared machine.
        os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    first, *later = (read_inputs(case, data_set) for data_set in range(trial.data_sets))
    model = case / "model.onnx"
    runs = {name: PEERS[name](model, first, trial.threads, *later) for name in trial.peers}
    time.sleep(SETTLE_SECONDS)
    ours: list[dict[str, float]] = []
    theirs: dict[str, list[float]] = {name: [] for name in runs}
    for _ in range(trial.rounds):
        report = subprocess.check_output([*command, "--seconds", str(trial.seconds)], cwd=folder)
        ours.append(json.loads(report))
        for name, run in runs.items():
            theirs[name].append(time_peer(run, trial.seconds, trial.data_sets))

    def ratio(times: list[float]) -> float:
        return statistics.median(t / our[trial.figure] for t, our in zip(times, ours, strict=True))

    figures = ("median_us", "p99_us", "max_us", trial.figure)
    return Comparison(
        {figure: statistics.median(our[figure] for our in ours) for figure in figures},
        {name: statistics.median(times) for name, times in theirs.items()},
        {name: ratio(times) for name, times in theirs.items()},
    )


def compare(command: list[str], case: Path, trial: Trial, folder: Path | None = None) -> Comparison:
    """`command`, run in `folder`, takes --seconds and prints what `tenon bench --json` does."""
    # The peers settle how many cores there are once in a process, so each trial has a new one.
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(take_turns, command, case, trial, folder).result()


def main() -> None:
    built = Path(__file__).resolve().parent.parent / "build/bin/tenon"
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="+", type=Path, help="folders in the ONNX test layout")
    parser.add_argument("--tenon", type=Path, default=built, help="the command to time")
    parser.add_argument("--threads", nargs="+", type=int, default=[1, 2])
    parser.add_argument("--peers", nargs="+", choices=list(PEERS), default=USUAL_PEERS)
    parser.add_argument("--seconds", type=float, default=Trial.seconds, help="of each turn")
    parser.add_argument("--rounds", type=int, default=Trial.rounds)
    parser.add_argument("--first", action="store_true", help="take only the first data set")
    options = parser.parse_args()

    titles = "".join(f"{name + ' us':>16}{'ratio':>8}" for name in options.peers)
    print(f"{'model':24}{'threads':>8}{'tenon us':>12}{titles}")
    for case in options.cases:
        for threads in options.threads:
            sets = 1 if options.first else count_data_sets(case)
            trial = Trial(threads, options.peers, options.seconds, options.rounds, sets)
            result = compare(bench_command(options.tenon, case, threads, sets), case, trial)
            row = f"{case.resolve().name:24}{threads:8}{result.ours[trial.figure]:12.2f}"
            for peer in options.peers:
                row += f"{result.peer_us[peer]:16.2f}{result.ratios[peer]:7.2f}x"
            print(row, flush=True)


if __name__ == "__main__":
    main()
