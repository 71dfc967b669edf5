#!/usr/bin/env python3
"""Measure what docs/performance.md says of networks and kernels, and print it as Markdown.

Models are exported and programs are compiled into the work folder, once. The build folder must be
configured, and the machine otherwise idle. Peak memory is read with GNU time.
"""

import argparse
import json
import os
import subprocess
import sys
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import neon_tiles
from compare import Trial, bench_command, compare

ROOT = Path(__file__).resolve().parent.parent

NAMED = ["resnet18", "resnet50", "mobilenet_v2", "encoder", "minilm"]
OTHERS = [
    "convnext_tiny",
    "densenet121",
    "efficientnet_b0",
    "efficientnet_b0@8x161",
    "googlenet",
    "mobilenet_v3_large",
    "mobilenet_v3_large@8x161",
    "regnet_y_400mf",
    "regnet_y_400mf@8x161",
    "shufflenet_v2_x1_0",
    "shufflenet_v2_x1_0@8x161",
    "squeezenet1_1",
    "squeezenet1_1@8x161",
    "swin_t",
]
SMALL = ["mlp_tiny", "mlp_policy", "lstm_step", "lenet"]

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


@dataclass(frozen=True)
class Setup:
    build: Path
    work: Path
    rounds: int
    only: Sequence[str]

    @property
    def tenon(self) -> Path:
        return self.build / "bin/tenon"

    def cases(self, names: Iterable[str]) -> list[Path]:
        """The folders of the chosen models, exported if they are missing."""
        chosen = [name for name in names if not self.only or name in self.only]
        missing = [name for name in chosen if not (self.work / name / "test_data_set_0").exists()]
        if missing:
            run([sys.executable, ROOT / "tools/models/zoo.py", self.work, *missing])
        return [self.work / name for name in chosen]

    def program(self, target: str) -> Path:
        run(["cmake", "--build", self.build, "--target", target])
        return self.build / "bin" / target


def run(command: Sequence[str | Path]) -> None:
    subprocess.run(command, check=True, stdout=sys.stderr)


def print_row(*cells: str) -> None:
    print("|", " | ".join(cells), "|", flush=True)


def print_head(*titles: str) -> None:
    print()
    print_row(*titles)
    print("|---" + "|--:" * (len(titles) - 1) + "|")


def networks(setup: Setup) -> None:
    print_head("model", *("1 thread, ms", "ORT", "OpenVINO"), *("2 threads, ms", "ORT", "OpenVINO"))
    for case in setup.cases(NAMED + OTHERS):
        cells = []
        for threads in (1, 2):
            command = bench_command(setup.tenon, case, threads)
            result = compare(command, case, Trial(threads, rounds=setup.rounds))
            cells.append(f"{result.ours['median_us'] / 1e3:.1f}")
            cells += [f"{ratio:.2f}x" for ratio in result.ratios.values()]
        print_row(case.name, *cells)


def compile_emitted(setup: Setup, case: Path) -> tuple[Path, float]:
    """The program of `tenon emit --with-main`, and the processor seconds that it took to build."""
    folder = setup.work / "emitted" / case.name
    program, record = folder / "main", folder / "seconds"
    if not record.exists() or record.stat().st_mtime < setup.tenon.stat().st_mtime:
        run([setup.tenon, "emit", case / "model.onnx", "-o", folder, "--with-main"])
        flags = ["-std=c++20", "-O2", "-march=native", "-s", f"-I{ROOT}/include"]
        before = os.times()
        run([os.environ.get("CXX", "c++"), *flags, folder / "main.cpp", "-o", program])
        record.write_text(str(os.times().children_user - before.children_user))
    return program, float(record.read_text())


def small(setup: Setup) -> None:
    print_head("model", "median, µs", "p99", "worst", "ORT", "compiling, s", "program, kB")
    for case in setup.cases(SMALL):
        program, seconds = compile_emitted(setup, case)
        trial = Trial(peers=["onnxruntime"], rounds=setup.rounds)
        result = compare([str(program), "--bench"], case, trial, program.parent)
        times = [f"{us:.3g}" for us in result.ours.values()]
        size = f"{program.stat().st_size / 1e3:.0f}"
        print_row(case.name, *times, f"{result.ratios['onnxruntime']:.1f}x", f"{seconds:.0f}", size)


def output_and_peak(command: Sequence[str]) -> tuple[str, float]:
    """What a program prints, and its peak resident kilobytes."""
    timed = ["/usr/bin/time", "--format", "%M", *command]
    done = subprocess.run(timed, check=True, capture_output=True, text=True, cwd=ROOT / "bench")
    return done.stdout, float(done.stderr.split()[-1])


def loading(setup: Setup) -> None:
    """Memory is what loading and running add to a process that has its libraries already."""
    _, idle = output_and_peak([str(setup.tenon), "--version"])
    print_head("model", "file, MB", "Tenon", "without Winograd", "ONNX Runtime")
    for case in setup.cases(NAMED):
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
        print_row(case.name, *cells, f"{load_ms:.0f} ms, {added * 1024 / 1e6:.0f} MB")


def kernels(setup: Setup) -> None:
    products: list[str | Path] = [
        setup.program("bench_gemm"),
        "--benchmark_filter=product/(plain|packed)/",
    ]
    for command in (products, [setup.program("bench_eager")], [setup.program("streaming_audio")]):
        print(f"\n```text\n{subprocess.check_output(command, text=True)}```")


def neon(_: Setup) -> None:
    print()
    neon_tiles.main()


SECTIONS = {
    "networks": networks,
    "small": small,
    "loading": loading,
    "kernels": kernels,
    "neon": neon,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sections", nargs="+", choices=list(SECTIONS), default=list(SECTIONS))
    parser.add_argument("--models", nargs="+", default=[], help="only these")
    parser.add_argument("--build", type=Path, default=ROOT / "build")
    parser.add_argument("--work", type=Path, help="default: BUILD/report")
    parser.add_argument("--rounds", type=int, default=Trial.rounds)
    options = parser.parse_args()

    work = (options.work or options.build / "report").resolve()
    work.mkdir(parents=True, exist_ok=True)
    setup = Setup(options.build.resolve(), work, options.rounds, options.models)
    if not setup.tenon.exists():
        setup.program("tenon-cli")
    for name in options.sections:
        SECTIONS[name](setup)


if __name__ == "__main__":
    main()
