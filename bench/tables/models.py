"""Whole models beside ONNX Runtime and OpenVINO."""

import json
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from compare import USUAL_PEERS, Trial, bench_command, compare

from tables.setup import ROOT, Lines, Setup, head, number, row, run, table, times

NAMED = ["resnet18", "resnet50", "mobilenet_v2", "encoder", "minilm"]
CLASSIFIERS = [
    "convnext_tiny",
    "densenet121",
    "efficientnet_b0",
    "googlenet",
    "mobilenet_v3_large",
    "regnet_y_400mf",
    "regnet_y_400mf@8x161",
    "shufflenet_v2_x1_0",
    "squeezenet1_1",
    "swin_t",
]
SMALL = ["mlp_tiny", "mlp_policy", "lstm_step", "lenet"]
PRUNED = ["mobilenet_v2_sparse90", "encoder_sparse90"]
QUANTIZED = ["resnet18_int8", "resnet50_int8", "mobilenet_v2_int8", "minilm_int8", "minilm_int4"]
LOOPS = ["assign_rows", "assign_slices", "stack_states", "keep_some", "grow_tensor", "read_last"]

# Prints the milliseconds to the first result, and the kilobytes that the process had before.
FIRST_RESULT_OF_ONNXRUNTIME = """
import resource, sys, time
from pathlib import Path
import onnxruntime
from compare import load_onnxruntime, read_inputs
case = Path(sys.argv[1])
inputs = read_inputs(case)
before = int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize() // 1024
start = time.perf_counter()
load_onnxruntime(case / "model.onnx", inputs, 1)()
print((time.perf_counter() - start) * 1e3, before)
"""


def beside_both_peers(setup: Setup, cases: Sequence[Path]) -> Lines:
    yield from head("model", "1 thread, ms", "ORT", "OpenVINO", "2 threads, ms", "ORT", "OpenVINO")
    for case in cases:
        cells = []
        for threads in (1, 2):
            ms, result = setup.compare(case, USUAL_PEERS, threads)
            cells += [number(ms), *map(times, result.ratios.values())]
        yield row(case.name, *cells)


def beside_onnxruntime(setup: Setup, cases: Sequence[Path]) -> Lines:
    yield from head("model", "ms", "ORT")
    for case in cases:
        ms, result = setup.compare(case, ["onnxruntime"])
        yield row(case.name, number(ms), times(result.ratios["onnxruntime"]))


@table
def networks(setup: Setup) -> Lines:
    return beside_both_peers(setup, setup.zoo(NAMED + CLASSIFIERS))


@table
def quantized(setup: Setup) -> Lines:
    setup.zoo(NAMED)
    cases = setup.written_by("quantized.py", QUANTIZED, setup.work, *setup.missing(QUANTIZED))
    return beside_both_peers(setup, cases)


@table
def others(setup: Setup) -> Lines:
    if setup.others:
        yield from beside_onnxruntime(setup, setup.others)


@table
def loops(setup: Setup) -> Lines:
    # With two data sets the peer's outputs are not bound, which one of these loops cannot take.
    cases = setup.written_by("loops.py", LOOPS, "--rows", "1000", "1000", "--width", "64")
    return beside_onnxruntime(setup, cases)


@table
def pruned(setup: Setup) -> Lines:
    yield from head("model", "ms", "ORT", "OpenVINO", "file, MB", "dense file, MB")
    for case in setup.zoo(PRUNED):
        dense, sparse = case / "model.onnx", case / "sparse.onnx"
        run([setup.tenon, "sparsify", dense, "-o", sparse])
        command = bench_command(setup.tenon, case, 1)
        command[command.index(str(dense.resolve()))] = str(sparse)
        result = compare(command, case, Trial(rounds=setup.rounds))
        ratios = map(times, result.ratios.values())
        sizes = (number(file.stat().st_size / 1e6) for file in (sparse, dense))
        yield row(case.name, number(result.ours["median_us"] / 1e3), *ratios, *sizes)


@table
def small(setup: Setup) -> Lines:
    yield from head("model", "median, µs", "p99", "ORT", "program, kB")
    for case in setup.zoo(SMALL):
        program, _ = setup.emitted(case / "model.onnx")
        trial = Trial(peers=["onnxruntime"], rounds=setup.rounds)
        result = compare([str(program), "--bench"], case, trial, program.parent)
        ours = (number(result.ours[figure]) for figure in ("median_us", "p99_us"))
        size = number(program.stat().st_size / 1e3)
        yield row(case.name, *ours, times(result.ratios["onnxruntime"]), size)


def output_and_peak(command: Sequence[str]) -> tuple[str, float]:
    """What a program prints, and its peak resident kilobytes."""
    timed = ["/usr/bin/time", "--format", "%M", *command]
    done = subprocess.run(timed, check=True, capture_output=True, text=True, cwd=ROOT / "bench")
    return done.stdout, float(done.stderr.split()[-1])


@table
def loading(setup: Setup) -> Lines:
    """Memory is what loading and running add to a process that has its libraries already."""
    _, idle = output_and_peak([str(setup.tenon), "--version"])
    yield from head("model", "file, MB", "Tenon", "with `--no-winograd`", "ORT")
    for case in setup.zoo(NAMED):
        cells = [f"{(case / 'model.onnx').stat().st_size / 1e6:.0f}"]
        for flags in ([], ["--no-winograd"]):
            command = [*bench_command(setup.tenon, case, 1), "--seconds", "0", *flags]
            runs = [output_and_peak(command) for _ in range(3)]
            load_ms = min(json.loads(text)["load_ms"] for text, _ in runs)
            cells.append(f"{load_ms:.0f} ms, {(runs[0][1] - idle) * 1024 / 1e6:.0f} MB")
        command = [sys.executable, "-c", FIRST_RESULT_OF_ONNXRUNTIME, str(case)]
        runs = [output_and_peak(command) for _ in range(3)]
        load_ms = min(float(text.split()[0]) for text, _ in runs)
        added = runs[0][1] - float(runs[0][0].split()[1])
        yield row(case.name, *cells, f"{load_ms:.0f} ms, {added * 1024 / 1e6:.0f} MB")
