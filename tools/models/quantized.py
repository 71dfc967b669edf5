#!/usr/bin/env python3
"""Write the quantised benchmark models in the ONNX test layout.

    quantized.py OUT_DIR ZOO_DIR [NAME ...]

ZOO_DIR is where zoo.py wrote minilm, resnet18, resnet50 and mobilenet_v2. minilm_int8 is downloaded
as it is published, and the others are made with ONNX Runtime's tools. The expected outputs are ONNX
Runtime's with its optimisations off.
"""

import shutil
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray
from onnx import numpy_helper
from onnxruntime import quantization
from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer


class NormalImages(quantization.CalibrationDataReader):
    def __init__(self) -> None:
        dice = np.random.default_rng(0)
        self.left = [{"x0": dice.standard_normal((1, 3, 224, 224), np.float32)} for _ in range(4)]

    def get_next(self) -> dict[str, NDArray[Any]] | None:
        return self.left.pop() if self.left else None


def calibrated(form: quantization.QuantFormat, source: Path, target: Path) -> None:
    unsigned = quantization.QuantType.QUInt8
    quantization.quantize_static(
        source, target, NormalImages(), form, per_channel=True, activation_type=unsigned
    )


def four_bits(source: Path, target: Path) -> None:
    quantizer = MatMulNBitsQuantizer(
        onnx.load(source), block_size=32, is_symmetric=True, accuracy_level=4
    )
    quantizer.process()
    onnx.save(quantizer.model.model, target)


def published(_source: Path, target: Path) -> None:
    shutil.copyfile(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model_quantized.onnx"), target)


# A name is that of the float32 model, and a suffix.
MODELS: dict[str, Callable[[Path, Path], None]] = {
    "minilm_int8": published,
    "minilm_int4": four_bits,
    "resnet18_int8": partial(calibrated, quantization.QuantFormat.QDQ),
    "resnet50_int8": partial(calibrated, quantization.QuantFormat.QDQ),
    "mobilenet_v2_int8": partial(calibrated, quantization.QuantFormat.QDQ),
    "mobilenet_v2_qlinear": partial(calibrated, quantization.QuantFormat.QOperator),
}


def write(name: str, out: Path, zoo: Path) -> None:
    source = zoo / name.rpartition("_")[0]
    data = out / name / "test_data_set_0"
    shutil.copytree(source / data.name, data, dirs_exist_ok=True)
    MODELS[name](source / "model.onnx", out / name / "model.onnx")
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = onnxruntime.InferenceSession(out / name / "model.onnx", options)
    feeds = {
        port.name: numpy_helper.to_array(onnx.load_tensor(str(data / f"input_{k}.pb")))
        for k, port in enumerate(session.get_inputs())
    }
    for k, output in enumerate(session.run(None, feeds)):
        onnx.save_tensor(numpy_helper.from_array(output), str(data / f"output_{k}.pb"))


if __name__ == "__main__":
    if len(sys.argv) < 3:
        sys.exit(f"{__doc__}\nModels: {' '.join(MODELS)}")
    for chosen in sys.argv[3:] or MODELS:
        write(chosen, Path(sys.argv[1]), Path(sys.argv[2]))
        print(chosen)
