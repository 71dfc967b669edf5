#!/usr/bin/env python3
"""Write cases of the newest operators of ONNX, in forms that its own tests leave out.

The expected outputs are those of `onnx.reference`, from ONNX 1.24 on.
"""

import sys
from pathlib import Path

import numpy as np
import onnx
from casekit import Arrays, f32, i64, parse, write
from onnx import helper
from onnx.reference import ReferenceEvaluator

dice = np.random.default_rng(0)

SMALL_BLOCKS = {"q4_0": 18, "q4_1": 20, "q5_0": 22, "q5_1": 24, "q8_0": 34, "q8_1": 36}
SMALL_BLOCKS |= {"iq4_nl": 18, "mxfp4": 17}
LARGE_BLOCKS = {"q2_k": 84, "q3_k": 110, "q4_k": 144, "q5_k": 176, "q6_k": 210, "q8_k": 292}
LARGE_BLOCKS |= {"iq4_xs": 136}


def record(folder: Path, model: onnx.ModelProto, *data_sets: Arrays) -> None:
    evaluator = ReferenceEvaluator(model)
    names = [info.name for info in model.graph.input]
    results = [evaluator.run(None, dict(zip(names, given, strict=True))) for given in data_sets]
    write(folder, model, *zip(data_sets, results, strict=True))


def gguf_formats() -> onnx.ModelProto:
    model = parse("() => () {}", 29)
    for name, size in (SMALL_BLOCKS | LARGE_BLOCKS).items():
        shape = [2, 32] if name in SMALL_BLOCKS else [1, 256]
        # Without bit 6 of any odd byte, no scale is infinite or NaN.
        data = dice.integers(0, 256, shape[0] * size).astype(np.uint8)
        data[1::2] &= 0xBF
        if name == "mxfp4":
            data[::size] = [120, 131]
        model.graph.initializer.append(onnx.numpy_helper.from_array(data, f"{name}_bytes"))
        model.graph.node.append(
            helper.make_node(
                "DequantizePacked", [f"{name}_bytes"], [name], format=f"gguf:{name}", shape=shape
            )
        )
        model.graph.output.append(helper.make_tensor_value_info(name, 1, shape))
    return model


OPEN_SIZES = """(float[b, t, 4] x, int64[n, s] groups, float[n, 3] rows)
  => (float[b, t, 4] y, float[b, 2, 2, 2] state, float[b, 4, t] z, float[b, 4, 4] history,
      float[n, s, 2] experts, float[b, t, 4] products, float[b, t, 4] totals, uint8[b, t, 4] back) {
  y, state = LinearAttention<q_num_heads = 2, kv_num_heads = 2, update_rule = "linear">(x, x, x)
  channels = Transpose<perm = [0, 2, 1]>(x)
  z, history = CausalConvWithState<dilation = 2>(channels, taps)
  experts = GroupedMatMul(rows, weights, groups)
  products = CumProd<exclusive = 1, reverse = 1>(x, one)
  totals = LogCumSumExp<axis = 1>(x)
  bits = BitCast<to = 12>(x)
  wide = Unpack<bits = 8>(bits, sixteen)
  words = Pack<bits = 8, output_type = 12>(wide)
  back = Cast<to = 2>(words)
}"""


def reals(*shape: int) -> np.ndarray:
    return f32(dice.standard_normal(shape))


def main() -> None:
    if len(sys.argv) != 2:
        sys.exit(f"{__doc__}\nUsage: newer_cases.py OUT_DIR")
    folder = Path(sys.argv[1])
    record(folder / "gguf_formats", gguf_formats(), [])
    weights = {"taps": reals(4, 1, 3), "weights": reals(3, 3, 2), "one": i64(1), "sixteen": i64(16)}
    record(
        folder / "newest_operators_at_any_size",
        parse(OPEN_SIZES, 29, **weights),
        [reals(2, 3, 4), i64([[2, 0], [0, 0], [2, 1]]), reals(3, 3)],
        [reals(1, 1, 4), i64([[1]]), reals(1, 3)],
    )


if __name__ == "__main__":
    main()
