#!/usr/bin/env python3
"""Check what `tenon optimize` saves against ONNX's checker and ONNX Runtime.

For each folder in the ONNX test layout, the saved model must pass the full check, give the expected
outputs in ONNX Runtime, and be saved as the same bytes when it is optimised again.
"""

import argparse
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
from numpy.typing import NDArray
from onnx import numpy_helper
from onnxruntime.capi.onnxruntime_pybind11_state import NotImplemented as MissingKernel


def read_arrays(folder: Path, kind: str) -> list[NDArray[Any]]:
    count = len(list(folder.glob(f"{kind}_*.pb")))
    files = [folder / f"{kind}_{i}.pb" for i in range(count)]
    return [numpy_helper.to_array(onnx.load_tensor(str(file))) for file in files]


def assert_close(actual: NDArray[Any], expected: NDArray[Any]) -> None:
    """With the tolerances of `tenon check`."""
    if expected.dtype.kind != "f":
        np.testing.assert_array_equal(actual, expected, strict=True)
        return
    largest = float(np.abs(expected[np.isfinite(expected)]).max(initial=0))
    relative = 1e-2 if expected.itemsize == 2 else 1e-3
    np.testing.assert_allclose(actual, expected, relative, 1e-5 * largest, strict=True)


def check(case: Path, optimize: list[str], scratch: Path) -> str:
    """Raises, or says how far the case could be checked."""
    once, twice = scratch / "once.onnx", scratch / "twice.onnx"
    first = subprocess.run([*optimize, case / "model.onnx", "-o", once], capture_output=True)
    if first.returncode == 1 and b"cannot be saved" not in first.stderr:
        return "not imported"
    first.check_returncode()
    subprocess.run([*optimize, once, "-o", twice], check=True, capture_output=True)
    assert once.read_bytes() == twice.read_bytes(), "the second save differs"
    onnx.checker.check_model(once, full_check=True)

    try:
        session = onnxruntime.InferenceSession(once)
    except MissingKernel:
        return "valid, but ONNX Runtime lacks a kernel"
    values = session.get_inputs() + session.get_outputs()
    if any("bfloat16" in value.type for value in values):
        return "valid, but NumPy lacks bfloat16"
    for data in case.glob("test_data_set_*"):
        names = [value.name for value in session.get_inputs()]
        outputs = session.run(None, dict(zip(names, read_arrays(data, "input"), strict=True)))
        for actual, expected in zip(outputs, read_arrays(data, "output"), strict=True):
            assert_close(actual, expected)
    return "passed"


def main() -> None:
    built = Path(__file__).resolve().parents[2] / "build/bin/tenon"
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="+", type=Path)
    parser.add_argument("--tenon", type=Path, default=built, help="the command to check")
    parser.add_argument("--passes", help="as for `tenon optimize`")
    options = parser.parse_args()
    optimize = [str(options.tenon), "optimize"]
    if options.passes is not None:
        optimize += ["--passes", options.passes]

    onnxruntime.set_default_logger_severity(4)
    outcomes: Counter[str] = Counter()
    with tempfile.TemporaryDirectory() as scratch:
        for case in options.cases:
            try:
                outcomes[check(case, optimize, Path(scratch))] += 1
            except Exception as error:
                outcomes["failed"] += 1
                print(f"FAIL {case}: {' '.join(str(error).split())[:300]}", flush=True)
    for outcome, count in outcomes.most_common():
        print(f"{count:5} {outcome}")
    sys.exit(1 if outcomes["failed"] else 0)


if __name__ == "__main__":
    main()
