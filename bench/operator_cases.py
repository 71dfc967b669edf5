"""One or more typical uses of each ONNX operator, for operators.py.

Each family takes a scale `s`, by which the work grows. At 1, most tensors have about 100,000
elements.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
from numpy.typing import ArrayLike, NDArray

Array = NDArray[Any]
Options = dict[str, Any]
RANDOM = np.random.default_rng(0)
NORMAL = RANDOM.standard_normal(1 << 22, np.float32)


@dataclass
class Weight:
    """An operand that the model holds. Any other array is an input."""

    value: Array


Operand = Array | Weight | None


class Case:
    """`title` is an operator's name, and then whatever tells this case from its others."""

    def __init__(
        self, title: str, *operands: Operand, outputs: int = 1, **attributes: object
    ) -> None:
        self.title, self.operands, self.outputs = title, operands, outputs
        self.operator = title.split()[0]
        self.attributes: dict[str, Any] = attributes
        self.opset = 22
        self.expected: list[Array] | None = None

    def at(self, opset: int) -> "Case":
        self.opset = opset
        return self

    def giving(self, spectrum: Array) -> "Case":
        """For a Fourier transform, of which the peer's are too inexact to check against."""
        self.expected = [np.stack([spectrum.real, spectrum.imag], -1).astype(np.float32)]
        return self


Cases = Iterator[Case]
FAMILIES: list[Callable[[int], Cases]] = []


def family(make: Callable[[int], Cases]) -> Callable[[int], Cases]:
    FAMILIES.append(make)
    return make


def words(text: str) -> list[str]:
    return text.split()


def real(*shape: int) -> Array:
    count = math.prod(shape)
    start = RANDOM.integers(max(len(NORMAL) - count, 1))
    return np.resize(NORMAL[start : start + count], shape)


def unit(*shape: int) -> Array:
    return RANDOM.uniform(0.05, 0.95, shape).astype(np.float32)


def whole(limit: int, *shape: int, dtype: type = np.int64) -> Array:
    return RANDOM.integers(0, limit, shape).astype(dtype)


def weight(*shape: int) -> Weight:
    return Weight(real(*shape) / np.float32(math.sqrt(math.prod(shape[1:]))))


def ints(values: ArrayLike) -> Weight:
    return Weight(np.asarray(values, np.int64))


def floats(values: ArrayLike) -> Weight:
    return Weight(np.asarray(values, np.float32))


@family
def elementwise(s: int) -> Cases:
    shape = (100 * s, 1000)
    x, y, positive, mask = real(*shape), real(*shape), unit(*shape), real(*shape) > 0
    codes, divisors = whole(1000, *shape, dtype=np.int32), whole(9, *shape, dtype=np.int32) + 1
    for (
        name
    ) in words("""Abs Asinh Atan Ceil Celu Cos Cosh Elu Erf Exp Floor Gelu HardSigmoid HardSwish
        IsInf IsNaN LeakyRelu Mish Neg Relu Round Selu Shrink Sigmoid Sign Sin Sinh Softplus
        Softsign Tanh ThresholdedRelu Identity Dropout"""):
        yield Case(name, x)
    for name in words("Acos Asin Atanh Log Reciprocal Sqrt Tan"):
        yield Case(name, positive)
    for name in words("""Add Div Equal Greater GreaterOrEqual Less LessOrEqual Max Mean Min Mul Sub
        Sum"""):
        yield Case(name, x, y)
    for name in words("And Or Xor"):
        yield Case(name, mask, y > 0)
    for name in words("BitwiseAnd BitwiseOr BitwiseXor Mod"):
        yield Case(name, codes, divisors)
    yield Case("Acosh", positive + 1)
    yield Case("Swish", x).at(24)
    yield Case("Not", mask)
    yield Case("BitwiseNot", codes)
    yield Case("BitShift", codes.astype(np.uint32), divisors.astype(np.uint32), direction="LEFT")
    yield Case("Div int32", codes, divisors)
    yield Case("Mul int64", codes.astype(np.int64), divisors.astype(np.int64))
    yield Case("Add float16", x.astype(np.float16), y.astype(np.float16))
    yield Case("Add to rows of 3", real(33000 * s, 3), weight(3))
    yield Case("Mul by a column", real(25000 * s, 4), real(25000 * s, 1))
    yield Case("Exp float64", x.astype(np.float64))
    yield Case("Mod of floats", x, positive, fmod=1)
    yield Case("Pow", positive, y)
    yield Case("Pow by 3", x, floats(3))
    yield Case("PRelu", x, weight(1000))
    yield Case("Clip", x, floats(-1), floats(1))
    yield Case("Where", mask, x, y)
    yield Case("CastLike", codes, floats(0))
    for dtype in ("float16", "int64", "uint8", "bool"):
        to = onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        yield Case(f"Cast to {dtype}", positive * 200, to=to)
    yield Case("Cast from int64", codes.astype(np.int64), to=onnx.TensorProto.FLOAT)


@family
def reductions(s: int) -> Cases:
    x, pairs = unit(100 * s, 1000), real(50000 * s, 2)
    for name in words("L1 L2 LogSum LogSumExp Max Mean Min Prod Sum SumSquare"):
        yield Case(f"Reduce{name}", x + 0.54, ints([1]))
    for name in ("ReduceSum", "ReduceMax"):
        yield Case(f"{name} of columns", x, ints([0]))
    for name in ("ReduceL2", "ReduceMax"):
        yield Case(f"{name} of pairs", pairs, ints([1]))
    for name in words("ArgMax ArgMin Softmax LogSoftmax Hardmax LpNormalization"):
        yield Case(name, x, axis=1)
    for name in ("ArgMax", "Softmax"):
        yield Case(f"{name} of channels", real(s, 21, 70, 70), axis=1)
        yield Case(f"{name} of pairs", pairs, axis=1)
    yield Case("CumSum of columns", x, ints(0))
    yield Case("CumSum of rows", x, ints(1))
    yield Case("CumSum of one line", whole(3, 100000 * s), ints(0))
    yield Case("CumSum reversed", x, ints(1), reverse=1, exclusive=1)
    labels = whole(1000, 100 * s)
    yield Case("SoftmaxCrossEntropyLoss", x, labels)
    yield Case("NegativeLogLikelihoodLoss", real(s, 21, 70, 70), whole(21, s, 70, 70))


@family
def normalizations(s: int) -> Cases:
    image, rows, channel = real(s, 32, 56, 56), real(128 * s, 768), Weight(unit(32))
    yield Case("BatchNormalization", image, channel, channel, channel, channel)
    yield Case("InstanceNormalization", image, channel, channel)
    yield Case("GroupNormalization", image, channel, channel, num_groups=8)
    yield Case("MeanVarianceNormalization", image).at(13)
    yield Case("LRN", image, size=5)
    yield Case("LayerNormalization", rows, weight(768), weight(768))
    yield Case("RMSNormalization", rows, weight(768)).at(23)
    yield Case("SimplifiedLayerNormalization", rows, weight(768)).at(16)


@family
def products(s: int) -> Cases:
    yield Case("MatMul", real(64 * s, 256), weight(256, 256))
    yield Case("MatMul of small matrices", real(6000 * s, 4, 4), real(6000 * s, 4, 4))
    for dtype in (np.int32, np.int64, np.float64):
        a, b = whole(9, 64 * s, 256, dtype=dtype), whole(9, 256, 100, dtype=dtype)
        yield Case(f"MatMul {dtype.__name__}", a, b)
    yield Case(
        "MatMul int32 by a vector",
        whole(9, 100 * s, 1000, dtype=np.int32),
        whole(9, 1000, dtype=np.int32),
    )
    yield Case("Gemm", real(64 * s, 256), weight(256, 256), weight(256), transB=1)
    yield Case("Einsum", real(4 * s, 64, 64), real(4 * s, 64, 64), equation="bid,bjd->bij")
    yield Case("Det", real(2000 * s, 3, 3))
    yield Case("Det of 32 rows", real(10 * s, 32, 32) / 4)
    heads = [real(s, 4, 128, 64) for _ in range(3)]
    yield Case("Attention", *heads, is_causal=1).at(23)
    angles = [weight(128, 32), weight(128, 32)]
    yield Case("RotaryEmbedding", real(s, 12, 128, 64), *angles, whole(128, s, 128)).at(23)


@family
def convolutions(s: int) -> Cases:
    image, signal, wide = real(s, 32, 56, 56), real(1, 32, 3000 * s), real(s, 128, 32, 32)
    yield Case("Conv", image, weight(32, 32, 3, 3), pads=[1] * 4)
    yield Case("Conv depthwise", image, weight(32, 1, 3, 3), pads=[1] * 4, group=32)
    yield Case("Conv to one channel", signal, weight(1, 32, 7), pads=[3, 3])
    yield Case("Conv as a filter", real(1, 1, 20000 * s), weight(1, 1, 101))
    yield Case("Conv 3-D", real(s, 8, 16, 24, 24), weight(16, 8, 3, 3, 3), pads=[1] * 6)
    yield Case("Conv dilated 1-D", signal, weight(32, 32, 3), dilations=[256], pads=[512, 0])
    for step in (2, 18):
        spread: Options = {"dilations": [step] * 2, "pads": [step] * 4}
        yield Case(f"Conv dilated by {step}", wide, weight(32, 128, 3, 3), **spread)
    yield Case("Conv dilated depthwise", wide, weight(128, 1, 3, 3), group=128, **spread)
    halving: Options = {"strides": [2, 2], "pads": [1] * 4}
    yield Case("ConvTranspose", image, weight(32, 16, 4, 4), **halving)
    yield Case("ConvTranspose to an image", image, weight(32, 3, 4, 4), **halving)
    yield Case("ConvTranspose depthwise", image, weight(32, 1, 4, 4), group=32, **halving)
    yield Case("ConvTranspose 1-D", real(1, 128, 100 * s), weight(128, 64, 16), strides=[8])
    yield Case("ConvTranspose to sound", real(1, 128, 100 * s), weight(128, 1, 400), strides=[160])
    small = real(s, 32, 28, 28)
    yield Case("DeformConv", small, weight(32, 32, 3, 3), real(s, 18, 28, 28), pads=[1] * 4)
    yield Case("Col2Im", real(s, 16 * 9, 26 * 26), ints([28, 28]), ints([3, 3]))
    for name in ("MaxPool", "AveragePool", "LpPool"):
        yield Case(name, image, kernel_shape=[3, 3], **halving)
        yield Case(f"Global{name}", image).at(21)
    yield Case("AveragePool of one channel", real(1, 1, 100000 * s), kernel_shape=[25])
    window: Options = {"kernel_shape": [2, 2], "strides": [2, 2]}
    yield Case("MaxPool with indices", image, outputs=2, **window)
    yield Case("MaxUnpool", small, np.arange(small.size).reshape(small.shape) * 4, **window)


@family
def sampling(s: int) -> Cases:
    features, picture = real(s, 32, 28, 28), real(s, 3, 180, 180)
    for mode in ("nearest", "linear", "cubic"):
        yield Case(f"Resize {mode} up", features, None, floats([1, 1, 2, 2]), mode=mode)
        yield Case(f"Resize {mode} down", picture, None, None, ints([s, 3, 80, 80]), mode=mode)
    smooth: Options = {"mode": "linear", "antialias": 1}
    yield Case("Resize antialiased", picture, None, None, ints([s, 3, 64, 64]), **smooth)
    line = real(1, 1, 1, 20000 * s)
    yield Case("Resize antialiased line", line, None, floats([1, 1, 1, 0.25]), **smooth)
    pixels = whole(256, s, 180, 180, 3, dtype=np.uint8)
    yield Case("Resize nearest of pixels", pixels, None, floats([1, 2, 2, 1]))
    yield Case("Upsample", features, floats([1, 1, 2, 2])).at(9)
    yield Case("GridSample", features, unit(s, 56, 56, 2) * 2.4 - 1.2)
    yield Case("GridSample of a picture", picture, unit(s, 180, 180, 2) * 2 - 1)
    yield Case("GridSample nearest", features, unit(s, 56, 56, 2) * 2 - 1, mode="nearest")
    yield Case("GridSample cubic", features, unit(s, 56, 56, 2) * 2 - 1, mode="cubic")
    yield Case("AffineGrid", real(s, 2, 3), ints([s, 3, 224, 224]))
    regions = np.sort(unit(20 * s, 2, 2) * 50, 1).reshape(-1, 4)
    operands = (real(2, 64, 50, 50), regions, whole(2, 20 * s))
    bins = {"output_height": 7, "output_width": 7}
    yield Case("RoiAlign", *operands, outputs=1, **bins).at(16)
    yield Case("RoiAlign of 2 points", *operands, outputs=1, sampling_ratio=2, **bins).at(16)
    yield Case("RoiAlign max", *operands, outputs=1, mode="max", **bins).at(16)


@family
def signals(s: int) -> Cases:
    def joined(pairs: Array) -> Array:
        return np.asarray(pairs.astype(np.float64) @ [1, 1j])

    sound, spectra, prime = real(1, 16384 * s, 1), real(50 * s, 1000, 2), real(s, 10007, 2)
    yield Case("DFT real", sound, onesided=1).giving(np.fft.rfft(sound[..., 0].astype(np.float64)))
    yield Case("DFT complex", real(50 * s, 1024, 2))
    yield Case("DFT inverse", spectra, inverse=1).giving(np.fft.ifft(joined(spectra)))
    yield Case("DFT of a prime length", prime).giving(np.fft.fft(joined(prime)))
    yield Case("DFT of columns", real(s, 128, 128, 2), None, ints(1))
    for length, step in ((400, 160), (2048, 512), (20, 5)):
        window = Weight(unit(length))
        yield Case(f"STFT of {length}", real(1, 16000 * s, 1), ints(step), window, ints(length))
    for name in ("BlackmanWindow", "HammingWindow", "HannWindow"):
        yield Case(name, np.array(2048 * s))
    yield Case("MelWeightMatrix", np.array(80), ints(512 * s), ints(16000), floats(0), floats(8000))


@family
def recurrences(s: int) -> Cases:
    def layer(title: str, gates: int, *more: Operand, batch: int = 1, **options: object) -> Case:
        ways = 2 if "direction" in options else 1
        weights = [weight(ways, gates * 64, 32), weight(ways, gates * 64, 64)]
        operands = [real(200 * s // batch, batch, 32), *weights, weight(ways, gates * 128), *more]
        return Case(title, *operands, outputs=2, hidden_size=64, **options)

    lengths = whole(25 * s, 8, dtype=np.int32) + 1
    for name, gates in (("RNN", 1), ("GRU", 3), ("LSTM", 4)):
        yield layer(name, gates)
        yield layer(f"{name} with lengths", gates, lengths, batch=8, direction="bidirectional")
    yield layer("RNN with Relu", 1, activations=["Relu"])
    yield layer("GRU as in PyTorch", 3, linear_before_reset=1)
    yield layer("GRU of a batch", 3, batch=8)
    yield layer("LSTM clipped", 4, clip=1.0)
    yield layer(
        "LSTM with HardSigmoid",
        4,
        activations=["HardSigmoid", "Tanh", "Tanh"],
        activation_alpha=[0.2],
        activation_beta=[0.5],
    )
    yield layer("LSTM with peepholes", 4, None, None, None, weight(1, 192))


@family
def selections(s: int) -> Cases:
    x, rows = real(100 * s, 1000), 100 * s
    yield Case("TopK", real(2, 50000 * s), ints([50]), outputs=2)
    yield Case("TopK of short rows", real(6000 * s, 16), ints([2]), outputs=2)
    yield Case("TopK of columns", x, ints([5]), outputs=2, axis=0, largest=0)
    yield Case("TopK as a sort", real(20000 * s), ints([20000 * s]), outputs=2)
    yield Case("TopK int64", whole(1 << 40, rows, 1000), ints([100]), outputs=2)
    yield Case("Unique", whole(1000, 20000 * s), outputs=4)
    yield Case("Unique floats", real(20000 * s), outputs=4, sorted=0)
    yield Case("Unique rows", whole(8, 5000 * s, 3), outputs=4, axis=0)
    corners = unit(1, 1000 * s, 2) * 600
    boxes = np.concatenate([corners, corners + 20 + unit(1, 1000 * s, 2) * 100], 2)
    limits = (ints([300]), floats([0.5]))
    yield Case("NonMaxSuppression", boxes, unit(1, 1, 1000 * s), *limits, floats([0.1]))
    scores = unit(1, 80, 1000 * s)
    yield Case("NonMaxSuppression of classes", boxes, scores, *limits, floats([0.94]))
    yield Case("NonZero", x > 1)
    yield Case("Compress", x, real(rows) > 0, axis=0)
    yield Case("Compress flat", x, real(x.size) > 0)
    yield Case("Gather", weight(1000, 256), whole(1000, 400 * s))
    yield Case("Gather columns", x, whole(1000, 500), axis=1)
    yield Case("GatherElements", x, whole(1000, rows, 1000), axis=1)
    pairs = np.stack(np.divmod(RANDOM.permutation(x.size)[: 200 * rows], 1000), 1)
    yield Case("GatherND", x, pairs)
    yield Case("ScatterND", x, pairs, real(len(pairs)))
    places = np.argsort(real(rows, 1000))[:, :200]
    yield Case("Scatter", x, places, real(rows, 200), axis=1).at(10)
    yield Case("ScatterElements", x, places, real(rows, 200), axis=1, reduction="add")
    cache, update = real(s, 8, 200, 64), real(s, 8, 16, 64)
    yield Case("TensorScatter", cache, update, whole(100, s)).at(24)
    yield Case("OneHot", whole(100, 1000 * s), ints(100), floats([0, 1]))
    yield Case("ReverseSequence", real(rows, 8, 128), whole(rows, 8) + 1)


@family
def movements(s: int) -> Cases:
    x, image = real(100 * s, 1000), real(s, 32, 56, 56)
    yield Case("Transpose", x)
    yield Case("Transpose to planes", real(s, 180, 180, 3), perm=[0, 3, 1, 2])
    yield Case("Transpose to pixels", real(s, 3, 180, 180), perm=[0, 2, 3, 1])
    yield Case("Concat", x, x, axis=1)
    yield Case("Concat of columns", real(50000 * s, 1), real(50000 * s, 1), axis=1)
    yield Case("Split", x, outputs=2, axis=1, num_outputs=2)
    yield Case("Slice", x, ints([100]), ints([900]), ints([1]))
    yield Case("Slice with steps", image, ints([0, 0]), ints([56, 56]), ints([2, 3]), ints([2, 2]))
    for mode in ("constant", "reflect", "edge"):
        yield Case(f"Pad {mode}", image, ints([0, 0, 2, 2] * 2), mode=mode)
    yield Case("CenterCropPad", image, ints([48, 64]), axes=[2, 3])
    yield Case("Tile", real(25 * s, 1000), ints([2, 2]))
    yield Case("Expand", real(100 * s, 1), ints([1, 1000]))
    yield Case("DepthToSpace", image, blocksize=2, mode="CRD")
    yield Case("SpaceToDepth", image, blocksize=2)
    yield Case("Trilu", real(s, 320, 320))
    yield Case("EyeLike", x)
    yield Case("Reshape", x, ints([-1, 50]))
    yield Case("Flatten", image)
    yield Case("Squeeze", x[None], ints([0]))
    yield Case("Unsqueeze", x, ints([0]))
    yield Case("Shape", x)
    yield Case("Size", x)
    yield Case("ConstantOfShape", np.array(x.shape))
    yield Case("Range", ints(0), np.array(x.size), ints(1))


@family
def quantized(s: int) -> Cases:
    def filters(*shape: int) -> Weight:
        return Weight(whole(100, *shape, dtype=np.int8) - 50)

    x, rows = real(100 * s, 1000), whole(256, 64 * s, 256, dtype=np.uint8)
    image = whole(256, s, 32, 56, 56, dtype=np.uint8)
    # With this scale no product is a tie, which the engines may round either way.
    coding = (floats(1 / 47), Weight(np.array(128, np.uint8)))
    signed = (floats(0.002), Weight(np.array(0, np.int8)))
    yield Case("QuantizeLinear", x, *coding)
    yield Case("DequantizeLinear", image, *coding)
    yield Case("DynamicQuantizeLinear", x, outputs=3)
    yield Case("MatMulInteger", rows, filters(256, 256), coding[1])
    yield Case("ConvInteger", image, Weight(whole(100, 32, 32, 3, 3, dtype=np.uint8)), coding[1])
    yield Case("QLinearMatMul", rows, *coding, filters(256, 256), *signed, *coding)
    yield Case("QLinearConv", image, *coding, filters(32, 32, 3, 3), *signed, *coding)
    for name in ("QLinearAdd", "QLinearMul"):
        yield Case(f"com.microsoft.{name}", image, *coding, image[:, ::-1], *coding, *coding)
    for name in ("QLinearSigmoid", "QLinearLeakyRelu", "QLinearGlobalAveragePool"):
        yield Case(f"com.microsoft.{name}", image, *coding, *coding)
    yield Case("com.microsoft.QLinearAveragePool", image, *coding, *coding, kernel_shape=[3, 3])
    yield Case("com.microsoft.QLinearConcat", *coding, image, *coding, image, *coding, axis=1)
    shares = (floats(1 / 256), Weight(np.array(0, np.uint8)))
    yield Case("com.microsoft.QLinearSoftmax", rows, *coding, *shares, axis=-1, opset=13)
    yield Case("com.microsoft.QGemm", rows, *coding, filters(256, 256), *signed)
    yield Case("com.microsoft.DynamicQuantizeMatMul", x, filters(1000, 64), *signed)
    yield Case("com.microsoft.MatMulIntegerToFloat", rows, filters(256, 256), coding[0], signed[0])
    nibbles, scales = Weight(whole(256, 256, 8, 16, dtype=np.uint8)), Weight(unit(256 * 8))
    sizes = {"K": 256, "N": 256, "bits": 4, "block_size": 32}
    yield Case("com.microsoft.MatMulNBits", real(16 * s, 256), nibbles, scales, outputs=1, **sizes)
