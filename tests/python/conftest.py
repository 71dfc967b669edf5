from pathlib import Path

import numpy as np
import pytest
from onnx import numpy_helper, parser


@pytest.fixture
def model():
    """Makes the bytes of a model from ONNX's text form and its initializers."""

    def make(text, **weights):
        parsed = parser.parse_model(f'<ir_version: 10, opset_import: ["" : 21]> net {text}')
        for name, value in weights.items():
            parsed.graph.initializer.append(numpy_helper.from_array(np.asarray(value), name))
        return parsed.SerializeToString()

    return make


@pytest.fixture
def weight():
    return np.random.default_rng(0).standard_normal((64, 32), np.float32)


@pytest.fixture
def layer(model, weight, tmp_path) -> Path:
    path = tmp_path / "layer.onnx"
    text = "(float[N,64] x) => (float[N,32] y, float[N,32] z) { z = MatMul(x, w)  y = Relu(z) }"
    path.write_bytes(model(text, w=weight))
    return path


@pytest.fixture
def x():
    return np.random.default_rng(1).standard_normal((5, 64), np.float32)
