#!/usr/bin/env python3
"""Write cases of quantised operators to tests/cases/quantized, or to the folder that is given.

The expected outputs are ONNX Runtime's, with its optimisations off. Signed weights have 7 bits
where it multiplies them as integers, since its kernels saturate on larger ones.
"""

import sys
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from onnx import TensorProto, helper, numpy_helper

FOLDER = Path(sys.argv[1]) if len(sys.argv) > 1 else Path(__file__).parents[2] / "cases/quantized"
dice = np.random.default_rng(0)
f32, u8, i8 = np.float32, np.uint8, np.int8


def whole(dtype: type, low: int, high: int, *shape: int) -> np.ndarray:
    return dice.integers(low, high + 1, shape).astype(dtype)


def octets(*shape: int) -> np.ndarray:
    return whole(u8, 0, 255, *shape)


def weights(*shape: int) -> np.ndarray:
    return whole(i8, -63, 63, *shape)


def reals(*shape: int) -> np.ndarray:
    return dice.standard_normal(shape).astype(f32)


def scales(size: float, *shape: int) -> np.ndarray:
    return np.asarray(size * dice.uniform(0.5, 1.5, shape), f32)


def four_bits(signed: bool, *shape: int) -> TensorProto:
    values = whole(int, -8, 7, *shape) if signed else whole(int, 0, 15, *shape)
    kind = TensorProto.INT4 if signed else TensorProto.UINT4
    return helper.make_tensor("", kind, shape, values.ravel())


def case(name: str, body: str, inputs: dict[str, np.ndarray], **stored: object) -> None:
    """Outputs are the values whose names start with `y`, and the first axis of `x` is open."""
    opsets = '<ir_version: 10, opset_import: ["": 21, "com.microsoft": 1]>'
    model = onnx.parser.parse_model(f"{opsets} {name} () => () {{ {body} }}")
    graph = model.graph
    for key, value in stored.items():
        is_tensor = isinstance(value, TensorProto)
        graph.initializer.append(value if is_tensor else numpy_helper.from_array(np.asarray(value)))
        graph.initializer[-1].name = key
    for key, value in inputs.items():
        shape = ["n", *value.shape[1:]] if key == "x" else value.shape
        kind = helper.np_dtype_to_tensor_dtype(value.dtype)
        graph.input.append(helper.make_tensor_value_info(key, kind, shape))
    names = [output for node in graph.node for output in node.output if output.startswith("y")]
    graph.output.extend(helper.make_empty_tensor_value_info(output) for output in names)
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1  # Each thread would round its own rows of an LSTM's state.
    results = onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, inputs)
    for output, result in zip(graph.output, results, strict=True):
        kind = helper.np_dtype_to_tensor_dtype(result.dtype)
        output.CopyFrom(helper.make_tensor_value_info(output.name, kind, [None] * result.ndim))
    data = FOLDER / name / "test_data_set_0"
    data.mkdir(parents=True, exist_ok=True)
    onnx.save(model, FOLDER / name / "model.onnx")
    for stem, arrays in (("input", inputs.values()), ("output", results)):
        for k, array in enumerate(arrays):
            onnx.save_tensor(numpy_helper.from_array(array), str(data / f"{stem}_{k}.pb"))


def through_bytes(source: str, result: str, which: str) -> str:
    return f"""q_{result} = QuantizeLinear({source}, s{which}, z{which})
               {result} = DequantizeLinear(q_{result}, s{which}, z{which})"""


def residual_network() -> None:
    first = scales(0.002, 8)
    case(
        "residual_network_in_qdq_form",
        f"""{through_bytes("x", "a", "0")}
        w1 = DequantizeLinear<axis=0>(q1, ws1, wz1)   b1 = DequantizeLinear<axis=0>(bq1, bs1)
        c1 = Conv<pads=[1,1,1,1]>(a, w1, b1)   r1 = Relu(c1)   {through_bytes("r1", "b", "1")}
        p = MaxPool<kernel_shape=[3,3], strides=[2,2], pads=[1,1,1,1]>(b)
        {through_bytes("p", "c", "1")}
        w2 = DequantizeLinear(q2, ws2, wz2)   c2 = Conv<pads=[1,1,1,1], group=8>(c, w2, b2)
        r2 = Clip(c2, low, high)   {through_bytes("r2", "d", "2")}
        s = Add(c, d)   r3 = Relu(s)   {through_bytes("r3", "e", "3")}
        j = Concat<axis=1>(e, d)   {through_bytes("j", "f", "3")}
        h = AveragePool<kernel_shape=[3,3]>(f)   {through_bytes("h", "g", "4")}
        m = GlobalAveragePool(g)   k = Flatten(m)   {through_bytes("k", "l", "1")}
        w3 = DequantizeLinear<axis=0>(q3, ws3)   y = Gemm<transB=1>(l, w3, b3)""",
        {"x": reals(2, 3, 8, 8)},
        **{f"s{k}": f32(s) for k, s in enumerate((0.0251, 0.0113, 0.0171, 0.0193, 0.0127))},
        **{f"z{k}": u8(z) for k, z in enumerate((131, 0, 120, 9, 60))},
        q1=whole(i8, -128, 127, 8, 3, 3, 3),
        ws1=first,
        wz1=np.zeros(8, i8),
        bq1=whole(np.int32, -9000, 9000, 8),
        bs1=first * f32(0.0251),
        q2=octets(8, 1, 3, 3),
        ws2=f32(0.002),
        wz2=u8(125),
        b2=reals(8) / 4,
        low=f32(-0.4),
        high=f32(0.7),
        q3=whole(i8, -128, 127, 5, 16),
        ws3=scales(0.01, 5),
        b3=reals(5),
    )


def standard_operators() -> None:
    case(
        "integer_convolutions",
        """y0 = QLinearConv<auto_pad="SAME_UPPER", strides=[2,2], group=2>
                (x, xs, xz, w, ws, wz, s, z, b)
           y1 = ConvInteger<pads=[1,0,2,1], dilations=[2,1]>(x, v, xz, vz)""",
        {"x": octets(2, 4, 6, 7)},
        xs=f32(0.02),
        xz=u8(119),
        w=weights(6, 2, 3, 3),
        ws=scales(0.01, 6),
        wz=np.zeros(6, i8),
        s=f32(0.05),
        z=u8(100),
        b=whole(np.int32, -5000, 5000, 6),
        v=octets(3, 4, 2, 3),
        vz=u8(201),
    )
    case(
        "dynamically_quantised_products",
        """q, s, z = DynamicQuantizeLinear(x)   p = MatMulInteger(q, w, z, wz)   c = Cast<to=1>(p)
           both = Mul(s, ws)   m = Mul(c, both)   y0 = Add(m, b)
           y1 = com.microsoft.DynamicQuantizeMatMul(x, w, ws, wz, b)
           y2 = com.microsoft.MatMulIntegerToFloat(q, w, s, ws, z, wz, b)""",
        {"x": reals(2, 3, 300)},
        w=weights(300, 5),
        ws=scales(0.01, 5),
        wz=whole(i8, -5, 5, 5),
        b=reals(5),
    )
    case(
        "quantised_tables_and_odd_four_bit_shapes",
        """t0 = DequantizeLinear<axis=1, block_size=4>(a, as, az)   y0 = Gather(t0, x)
           t1 = DequantizeLinear<axis=0, block_size=4>(b, bs)   y1 = Gather(t1, x)
           t2 = DequantizeLinear<axis=0>(c, cs, cz)   y2 = Gather(t2, x)
           y3 = Gather<axis=1>(t2, x)
           t3 = DequantizeLinear<axis=1, block_size=4>(d, ds, dz)   t4 = Transpose(t3)
           y4 = MatMul(y0, t4)
           e = QuantizeLinear(y0, es, ez)   y5 = DequantizeLinear(e, es, ez)""",
        {"x": np.array([[0, 6, -1], [-7, 3, 4]])},
        a=four_bits(False, 19, 14),
        az=four_bits(False, 19, 4),
        **{"as": scales(0.1, 19, 4)},
        b=four_bits(True, 19, 7),
        bs=scales(0.1, 5, 7),
        c=octets(9, 8),
        cs=scales(0.01, 9),
        cz=octets(9),
        d=four_bits(True, 35, 14),
        ds=scales(0.1, 35, 4),
        dz=four_bits(True, 35, 4),
        es=f32(0.13),
        ez=four_bits(True),
    )


def qlinear_operators() -> None:
    case(
        "qlinear_operators_of_onnx_runtime",
        """y0 = com.microsoft.QLinearMul(x, s0, z0, k, s1, z1, s2, z2)
           y1 = com.microsoft.QLinearAdd(x, s0, z0, k, s1, z1, s2, z2)
           y2 = com.microsoft.QLinearSigmoid(x, s0, z0, unit, none)
           y3 = com.microsoft.QLinearLeakyRelu<alpha=0.1>(x, s0, z0, s1, z1)
           y4 = com.microsoft.QLinearConcat<axis=1>(s2, z2, x, s0, z0, y3, s1, z1)
           y5 = com.microsoft.QLinearGlobalAveragePool(x, s0, z0, s1, z1)
           y6 = com.microsoft.QLinearGlobalAveragePool<channels_last=1>(x, s0, z0, s1, z1)
           y7 = com.microsoft.QLinearAveragePool<kernel_shape=[2,3], strides=[2,1]>
                (x, s0, z0, s1, z1)
           y8 = com.microsoft.QLinearAveragePool<kernel_shape=[3,3], pads=[1,1,1,1]>
                (x, s0, z0, s1, z1)
           y9 = com.microsoft.QLinearSoftmax<axis=2, opset=13>(x, s0, z0, unit, none)
           y10 = com.microsoft.QLinearWhere(mask, x, s0, z0, y3, s1, z1, s2, z2)
           f = Flatten(x)
           y11 = com.microsoft.QGemm<transB=1, alpha=0.7>(f, s0, z0, w, ws, wz, b, s2, z2)
           y12 = com.microsoft.QGemm<transB=1>(f, s0, z0, w, ws, wz, b)""",
        {"x": octets(2, 3, 4, 5)},
        **{f"s{k}": f32(s) for k, s in enumerate((0.02113, 0.01571, 0.04337))},
        **{f"z{k}": u8(z) for k, z in enumerate((121, 90, 133))},
        unit=f32(1 / 256),
        none=u8(0),
        k=octets(3, 1, 1),
        mask=dice.random((4, 5)) < 0.5,
        w=weights(4, 60),
        ws=scales(0.005, 4),
        wz=np.zeros(4, i8),
        b=whole(np.int32, -5000, 5000, 4),
    )


def block_operators() -> None:
    """With a list of groups, ONNX Runtime 1.32 ignores zero points, so that product has none."""
    product = "com.microsoft.MatMulNBits<K=40, N=6, block_size=16"
    case(
        "matmul_nbits_in_every_form",
        f"""y0 = {product}, bits=4>(x, w4, s)
            y1 = {product}, bits=4>(x, w4, s, z4, "", b)
            y2 = {product}, bits=4>(x, w4, s, real_zeros)
            y3 = {product.replace("40", "48")}, bits=4>(whole_blocks, w4, s, "", groups)
            y4 = {product}, bits=8>(x, w8, s, z8)
            y5 = {product}, bits=2>(x, w2, s)
            y6 = com.microsoft.MatMulBnb4<K=40, N=6, block_size=16, quant_type=0>(x, codes, largest)
            y7 = com.microsoft.MatMulBnb4<K=40, N=6, block_size=16, quant_type=1>(x, codes, largest)
        """,
        {"x": reals(2, 3, 40), "whole_blocks": reals(2, 48)},
        w4=octets(6, 3, 8),
        w8=octets(6, 3, 16),
        w2=octets(6, 3, 4),
        s=scales(0.1, 18),
        z4=octets(6, 2),
        z8=octets(6, 3),
        real_zeros=scales(8, 6, 3),
        groups=whole(np.int32, 0, 2, 48),
        b=reals(6),
        codes=octets(120),
        largest=scales(1, 15),
    )
    gather = "com.microsoft.GatherBlockQuantized<block_size=16"
    case(
        "gather_block_quantized",
        f"""y0 = {gather}>(signed, x, s)
            y1 = {gather}>(unsigned, x, s, z)
            y2 = {gather}, bits=4>(packed, x, s)
            y3 = {gather}, bits=4>(packed, x, s, packed_zeros)
            y4 = {gather}, bits=8>(plain, x, s)
            y5 = {gather}, gather_axis=1>(signed, x, s)""",
        {"x": np.array([[0, 4], [-2, 3]])},
        signed=four_bits(True, 5, 32),
        unsigned=four_bits(False, 5, 32),
        z=four_bits(False, 5, 2),
        packed=octets(5, 16),
        packed_zeros=octets(5, 1),
        plain=octets(5, 32),
        s=scales(0.1, 5, 2),
    )


def attention() -> None:
    attend = "com.microsoft.QAttention<num_heads=2"
    case(
        "quantised_attention",
        f"""y0 = {attend}>(x, w, b, xs, ws, "", xz, wz)
            y1 = {attend}>(x, w, b, xs, ws, lengths, xz, wz)
            y2 = {attend}>(x, w, b, xs, ws, bounds, xz, wz)
            y3 = {attend}, unidirectional=1>(x, w, b, xs, ws, mask, xz, wz)
            y4, y5 = {attend}, unidirectional=1>(x, w, b, xs, ws, "", xz, wz, past)""",
        {"x": octets(2, 4, 8), "past": reals(2, 2, 2, 3, 4)},
        w=weights(8, 24),
        b=reals(24),
        xs=f32(0.01),
        xz=u8(128),
        ws=scales(0.01, 24),
        wz=np.zeros(24, i8),
        lengths=np.array([3, 2], np.int32),
        bounds=np.array([4, 3, 1, 0], np.int32),
        mask=np.array([[1, 1, 0, 1], [1, 0, 1, 1]], np.int32),
    )


def lstm() -> None:
    case(
        "dynamically_quantised_lstm",
        """y0, y1, y2 = com.microsoft.DynamicQuantizeLSTM<hidden_size=3, direction="bidirectional">
              (x, w, r, b, "", "", "", "", ws, wz, rs, rz)""",
        {"x": reals(4, 2, 6)},
        w=weights(2, 6, 12),
        r=weights(2, 3, 12),
        b=reals(2, 24),
        ws=scales(0.01, 2, 12),
        wz=np.zeros((2, 12), i8),
        rs=scales(0.01, 2),
        rz=np.zeros(2, i8),
    )


if __name__ == "__main__":
    residual_network()
    standard_operators()
    qlinear_operators()
    block_operators()
    attention()
    lstm()
