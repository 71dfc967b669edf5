#!/usr/bin/env python3
"""Check Tenon against ONNX Runtime on single operators with random attributes.

ONNX's own tests fix every size and try few combinations of attributes. Here each input is at random
a weight, of a fixed shape, or of a symbolic one. Samples that ONNX Runtime refuses are left out.
"""

import argparse
import random
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper

sys.path.append(str(Path(__file__).resolve().parents[1] / "models"))
from operator_samples import SAMPLERS, Array, Sample


def make_model(sample: Sample) -> tuple[onnx.ModelProto, dict[str, Array]]:
    names = ["" if array is None else f"x{i}" for i, array in enumerate(sample.inputs)]
    outputs = [f"y{i}" for i in range(sample.outputs)]
    node = helper.make_node(sample.operator, names, outputs, **sample.attributes)
    results = [helper.make_empty_tensor_value_info(name) for name in outputs]
    graph = helper.make_graph([node], "sample", [], results)
    feeds = {}
    for i, array in enumerate(sample.inputs):
        if array is None:
            continue
        if i > 0 and random.random() < 0.6:
            graph.initializer.append(numpy_helper.from_array(np.asarray(array), names[i]))
            continue
        is_symbolic = i == 0 and random.random() < 0.6
        shape = [f"d{axis}" if is_symbolic else size for axis, size in enumerate(array.shape)]
        element = helper.np_dtype_to_tensor_dtype(array.dtype)
        graph.input.append(helper.make_tensor_value_info(names[i], element, shape))
        feeds[names[i]] = np.asarray(array)
    opsets = [helper.make_opsetid("", sample.opset)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=10), feeds


def record(folder: Path, sample: Sample) -> bool:
    model, feeds = make_model(sample)
    try:
        outputs = onnxruntime.InferenceSession(model.SerializeToString()).run(None, feeds)
    except Exception:  # Its errors have no common base.
        return False
    data = folder / "test_data_set_0"
    data.mkdir(parents=True, exist_ok=True)
    onnx.save(model, folder / "model.onnx")
    for kind, arrays in (("input", feeds.values()), ("output", outputs)):
        for i, array in enumerate(arrays):
            onnx.save_tensor(numpy_helper.from_array(array), str(data / f"{kind}_{i}.pb"))
    return True


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="a new folder for the samples")
    parser.add_argument("--count", type=int, default=2000)
    parser.add_argument("--tenon", type=Path, default=Path("build/bin/tenon"))
    arguments = parser.parse_args()
    arguments.folder.mkdir(parents=True)
    onnxruntime.set_default_logger_severity(4)
    folders = []
    for seed in range(arguments.count):
        random.seed(seed)
        np.random.seed(seed)
        sample = SAMPLERS[seed % len(SAMPLERS)]()
        folder = arguments.folder / f"{sample.operator}_{seed}"
        if record(folder, sample):
            folders.append(folder)
    return subprocess.run([arguments.tenon, "check", *folders], check=False).returncode


if __name__ == "__main__":
    sys.exit(main())
