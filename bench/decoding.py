#!/usr/bin/env python3
"""Time a language model's tokens beside ONNX Runtime's and llama.cpp's, on one thread.

CASE is in the ONNX test layout: data set 0 is one token after some, and data set 1 is a prompt.
Tenon takes several steps from there with `--carry`, and ONNX Runtime repeats the first, in float32.
The engines take turns for several rounds, and each figure is the median over those.
"""

import os

os.environ["OPENBLAS_NUM_THREADS"] = "1"

import argparse
import json
import statistics
import subprocess
import time
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from compare import input_files, load_onnxruntime, read_inputs

STEPS = 16


def median_ms(run: Callable[[], object], count: int) -> float:
    times = []
    for _ in range(count):
        start = time.perf_counter()
        run()
        times.append(time.perf_counter() - start)
    return statistics.median(times) * 1e3


def bandwidth() -> float:
    """Bytes a millisecond: the best that NumPy does on a matrix far larger than the caches."""
    matrix, vector = np.ones((1 << 13, 1 << 13), np.float32), np.ones(1 << 13, np.float32)
    ways = (lambda: matrix @ vector, lambda: vector @ matrix, matrix.max)
    return matrix.nbytes / min(median_ms(way, 1) for way in ways * 5)


def tenon(options: argparse.Namespace, model: Path, data_set: int, steps: int) -> dict[str, Any]:
    command = [options.tenon, "bench", model, "--carry", options.carry, "--steps", str(steps)]
    command += ["--seconds", "0.2", "--json", *(["--profile"] if steps > 1 else [])]
    for file in input_files(options.case, data_set):
        command += ["-i", file]
    return dict(json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("case", type=Path, metavar="CASE")
    parser.add_argument("others", type=Path, nargs="*", help="its quantised forms")
    parser.add_argument("--tenon", default="build/bin/tenon")
    parser.add_argument("--carry", default="present.*=past_key_values.*")
    parser.add_argument("--llama-cpp", metavar="REPOSITORY", help="time that checkpoint there too")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()

    model = options.case / "model.onnx"
    step, prompt = (read_inputs(options.case, data_set) for data_set in (0, 1))
    cache_bytes = sum(array.nbytes for array in step if array.ndim == 4)
    peer = [load_onnxruntime(model, inputs, 1) for inputs in (step, prompt)]
    llamas = {}
    if options.llama_cpp:
        import llama_peer

        files = llama_peer.write_models(options.llama_cpp, options.case)
        llamas = {f"llama.cpp, {name}": llama_peer.Llama(file) for name, file in files.items()}
    times: dict[str, list[tuple[float, float]]] = defaultdict(list)
    read: dict[str, int] = {}
    speeds = []
    for _ in range(options.rounds):
        speeds.append(bandwidth())
        times["ONNX Runtime"].append((median_ms(peer[0], STEPS), median_ms(peer[1], 3)))
        for name, llama in llamas.items():
            times[name].append(llama.times(prompt[0].shape[1], step[-1].shape[2], STEPS))
        for file in (model, *options.others):
            name = f"Tenon, {file.name}"
            token, whole = tenon(options, file, 0, STEPS), tenon(options, file, 1, 1)
            times[name].append((token["median_us"] / 1e3, whole["median_us"] / 1e3))
            products = (part for part in token["profile"] if part["kernel"].endswith("gemm"))
            read[name] = cache_bytes + sum(part["bytes"] for part in products)

    speed = statistics.median(speeds)
    medians = {name: np.median(rounds, axis=0) for name, rounds in times.items()}
    print(f"Memory is read at {speed / 1e6:.1f} GB/s.\n")
    print("| engine | token, ms | speed-up | share of bandwidth | prompt, tokens/s |")
    print("|---|--:|--:|--:|--:|")
    for name, (token_ms, prompt_ms) in medians.items():
        share = f"{read[name] / token_ms / speed:.0%}" if name in read else ""
        gain, rate = medians["ONNX Runtime"][0] / token_ms, prompt[0].shape[1] / prompt_ms * 1e3
        print(f"| {name} | {token_ms:.1f} | {gain:.2f} | {share} | {rate:.0f} |")


if __name__ == "__main__":
    main()
