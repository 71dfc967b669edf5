#!/usr/bin/env python3
"""Estimate the NEON register tiles' share of the multiply-add peak, without an ARM machine.

It cross-compiles them with aarch64-linux-gnu-g++, counts the stack accesses in each inner loop, and
has llvm-mca schedule the loop with every load hitting L1.
"""

import re
import subprocess
from collections.abc import Iterator
from pathlib import Path

INCLUDE = Path(__file__).resolve().parent.parent / "include"
MULTIPLY_ADDS_PER_CYCLE = {"neoverse-n1": 2, "neoverse-v2": 4}
ITERATIONS = 100

SOURCE = """
#include <tenon/kernels/gemm/tile.hpp>
using namespace tenon::detail;
TileFunction<float> tile = multiply_tiles<float, tile_rows_for(VECTORS), VECTORS>;
"""


def output_of(command: list[str], text: str) -> str:
    return subprocess.check_output(command, input=text, text=True)


def inner_loop(vectors: int) -> str:
    flags = ["-std=c++20", "-O2", f"-DVECTORS={vectors}", f"-I{INCLUDE}", "-S", "-o-", "-xc++", "-"]
    assembly = output_of(["aarch64-linux-gnu-g++", *flags], SOURCE)
    loops = re.finditer(r"^(\.L\d+):\n(?:\t.*\n)*?\tb\w*\t\1\n", assembly, re.MULTILINE)
    return max((loop[0] for loop in loops), key=lambda loop: loop.count("fmla"))


def cycles_of(loop: str, core: str) -> float:
    flags = ["-mtriple=aarch64", f"-mcpu={core}", f"-iterations={ITERATIONS}"]
    report = output_of(["llvm-mca-19", *flags], loop)
    return int(re.findall(r"Total Cycles: +(\d+)", report)[0]) / ITERATIONS


def table() -> Iterator[str]:
    yield f"| tile, rows x vectors | stack accesses | {' | '.join(MULTIPLY_ADDS_PER_CYCLE)} |"
    yield "|---|--:|" + "--:|" * len(MULTIPLY_ADDS_PER_CYCLE)
    for vectors in (4, 3, 2):
        loop = inner_loop(vectors)
        sums = loop.count("fmla")
        shares = [
            f"{sums / peak / cycles_of(loop, core):.0%}"
            for core, peak in MULTIPLY_ADDS_PER_CYCLE.items()
        ]
        yield f"| {sums // vectors}x{vectors} | {loop.count('[sp')} | {' | '.join(shares)} |"


if __name__ == "__main__":
    print(*table(), sep="\n")
