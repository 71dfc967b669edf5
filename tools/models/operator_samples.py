"""Single ONNX nodes with seeded random attributes, opsets and inputs."""

import math
import random
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

Array = NDArray[Any]
pick = random.choice
between = random.randint


@dataclass
class Sample:
    operator: str
    opset: int
    inputs: list[Array | None]
    attributes: dict[str, Any] = field(default_factory=dict)
    outputs: int = 1


SAMPLERS: list[Callable[[], Sample]] = []


def sampler(make: Callable[[], Sample]) -> Callable[[], Sample]:
    SAMPLERS.append(make)
    return make


def floats(*shape: int) -> Array:
    return np.asarray(np.random.standard_normal(shape), np.float32)


def integers(low: int, high: int, *shape: int, dtype: type = np.int64) -> Array:
    return np.asarray(np.random.randint(low, high + 1, shape), dtype)


def as_int64(values: ArrayLike) -> Array:
    return np.asarray(values, np.int64)


def as_float32(values: ArrayLike) -> Array:
    return np.asarray(values, np.float32)


def several(count: int, low: int, high: int) -> list[int]:
    return [between(low, high) for _ in range(count)]


def maybe(array: Array) -> Array | None:
    return pick([array, None])


def window(axes: int) -> dict[str, Any]:
    kernel = several(axes, 1, 3)
    padding = pick(["SAME_UPPER", "SAME_LOWER", "VALID", None, None])
    pads = [between(0, taps - 1) for taps in kernel * 2]
    placed = {"auto_pad": padding} if padding else {"pads": pads, "dilations": several(axes, 1, 2)}
    return {"kernel_shape": kernel, "strides": [between(1, taps) for taps in kernel]} | placed


@sampler
def convolution() -> Sample:
    axes, groups, transposed = between(1, 3), between(1, 2), between(0, 1)
    attributes: dict[str, Any] = window(axes) | {"group": groups}
    x = floats(2, 2 * groups, *several(axes, 5, 8))
    channels = (2 * groups, 3) if transposed else (3 * groups, 2)
    inputs = [x, floats(*channels, *attributes["kernel_shape"]), maybe(floats(3 * groups))]
    if transposed and "pads" in attributes:
        attributes["output_padding"] = [between(0, step - 1) for step in attributes["strides"]]
        if between(0, 1):
            del attributes["pads"], attributes["dilations"]
            sizes = zip(x.shape[2:], attributes["strides"], strict=True)
            attributes["output_shape"] = [size * step for size, step in sizes]
    return Sample("ConvTranspose" if transposed else "Conv", pick([11, 19]), inputs, attributes)


@sampler
def pooling() -> Sample:
    axes, operator = between(1, 3), pick(["MaxPool", "AveragePool", "LpPool"])
    attributes = window(axes)
    option = {"MaxPool": "storage_order", "AveragePool": "count_include_pad", "LpPool": "p"}
    attributes[option[operator]] = between(1, 3) if operator == "LpPool" else between(0, 1)
    attributes["ceil_mode"] = between(0, 1) if "pads" in attributes else 0
    outputs = between(1, 2) if operator == "MaxPool" else 1
    return Sample(operator, 19, [floats(2, 2, *several(axes, 5, 8))], attributes, outputs)


@sampler
def resize() -> Sample:
    x = floats(2, 2, *several(2, 3, 9))
    scales = as_float32([1, 1, *(pick([0.5, 0.75, 1, 1.5, 2, 3]) for _ in range(2))])
    if between(0, 4) == 0:
        return Sample("Resize", 10, [x, scales], {"mode": pick(["nearest", "linear"])})
    transforms = ["half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric"]
    attributes: dict[str, Any] = {
        "mode": pick(["nearest", "linear", "cubic"]),
        "coordinate_transformation_mode": pick([*transforms, "half_pixel_symmetric"]),
        "nearest_mode": pick(["floor", "ceil", "round_prefer_floor", "round_prefer_ceil"]),
    }
    if attributes["mode"] != "nearest":
        attributes["antialias"] = between(0, 1)
    if attributes["mode"] == "cubic":
        attributes |= {"exclude_outside": between(0, 1), "cubic_coeff_a": pick([-0.5, -0.75])}
    sizes = as_int64([2, 2, *several(2, 1, 12)])
    return Sample("Resize", 19, pick([[x, None, scales], [x, None, None, sizes]]), attributes)


@sampler
def grid_sample() -> Sample:
    axes = between(2, 3)
    attributes = {
        "mode": pick(["linear", "nearest", "cubic"][: 5 - axes]),
        "padding_mode": pick(["zeros", "border", "reflection"]),
        "align_corners": between(0, 1),
    }
    inputs = [floats(2, 3, *several(axes, 2, 5)), floats(2, *several(axes, 1, 4), axes)]
    return Sample("GridSample", 20, [*inputs], attributes)


@sampler
def roi_align() -> Sample:
    corners = as_float32(np.random.uniform(-2, 8, (4, 2)))
    regions = np.concatenate([corners, corners + 4 * abs(floats(4, 2))], 1)
    attributes = {
        "mode": pick(["avg", "max"]),
        "output_height": between(1, 3),
        "output_width": between(1, 3),
        "sampling_ratio": between(0, 2),
        "spatial_scale": pick([0.5, 1.0]),
    }
    inputs = [floats(2, 3, 7, 9), regions, integers(0, 1, 4)]
    return Sample("RoiAlign", pick([10, 16]), [*inputs], attributes)


@sampler
def recurrent() -> Sample:
    operator, gates, usual = pick(
        [("RNN", 1, ["Tanh"]), ("GRU", 3, ["Sigmoid", "Tanh"]), ("LSTM", 4, ["Sigmoid"] * 3)]
    )
    direction = pick(["forward", "reverse", "bidirectional"])
    ways, rows = 2 if direction == "bidirectional" else 1, gates * 5
    inputs = [floats(4, 3, 2), floats(ways, rows, 2), floats(ways, rows, 5) / 2]
    lengths = integers(1, 4, 3, dtype=np.int32)
    optional = [floats(ways, 2 * rows), lengths, floats(ways, 3, 5)]
    if operator == "LSTM":
        optional += [floats(ways, 3, 5), floats(ways, 15)]
    attributes: dict[str, Any] = {"direction": direction, "hidden_size": 5}
    attributes |= pick([{}, {}, {"clip": 0.7}, {"activations": usual * ways}])
    variant = {"GRU": "linear_before_reset", "LSTM": "input_forget"}.get(operator)
    if variant:
        attributes[variant] = between(0, 1)
    outputs = 3 if operator == "LSTM" else 2
    return Sample(operator, pick([7, 14]), [*inputs, *map(maybe, optional)], attributes, outputs)


@sampler
def reduction() -> Sample:
    names = ["L1", "L2", "LogSumExp", "Max", "Mean", "Min", "Prod", "Sum", "SumSquare"]
    operator, opset = "Reduce" + pick(names), pick([11, 18])
    axes = [axis - pick([0, 3]) for axis in random.sample(range(3), between(0, 3))]
    x = floats(*several(3, 1, 4))
    attributes: dict[str, Any] = {"keepdims": between(0, 1)}
    if opset == 11:
        return Sample(operator, opset, [x], attributes | ({"axes": axes} if axes else {}))
    return Sample(operator, opset, [x, as_int64(axes)], attributes)


@sampler
def einsum() -> Sample:
    extents = dict(zip("abcde", several(5, 1, 4), strict=True))
    terms = ["".join(random.choices("abcde", k=between(0, 3))) for _ in range(between(1, 3))]
    letters = sorted(set("".join(terms)))
    result = "".join(random.sample(letters, between(0, len(letters))))
    dots, batch = pick([("", []), ("...", [2, 3])])
    equation = ",".join(dots + term for term in terms) + pick(["", f"->{dots}{result}"])
    inputs = [floats(*batch, *(extents[letter] for letter in term)) for term in terms]
    return Sample("Einsum", 12, [*inputs], {"equation": equation})


@sampler
def attention() -> Sample:
    shared, queries, past = pick([1, 2, 4]), between(1, 4), pick([0, 3])
    inputs = [
        floats(2, 4, queries, 8),
        floats(2, shared, queries, 8),
        floats(2, shared, queries, 8),
    ]
    mask = floats(*pick([(), (2, 1), (2, 4)]), queries, past + queries)
    cache = [floats(2, shared, past, 8), floats(2, shared, past, 8)] if past else []
    attributes = {"is_causal": between(0, 1)} | pick([{}, {"scale": 0.5}])
    masks = pick([mask, mask > -0.5, None])
    return Sample("Attention", 23, [*inputs, masks, *cache], attributes, 3 if past else 1)


@sampler
def quantized() -> Sample:
    def codes(*shape: int) -> Array:
        return integers(0, 255, *shape, dtype=np.uint8)

    depth, geometry = pick([5, 700]), window(2)
    image, filters = codes(2, 3, 6, 7), codes(4, 3, *geometry["kernel_shape"])
    scale, axis = abs(floats(3)) / 20 + 0.01, {"axis": pick([1, -2])}
    return pick(
        [
            Sample("MatMulInteger", 10, [codes(2, 3, depth), codes(depth, 4), codes(), codes(4)]),
            Sample("ConvInteger", 10, [image, filters, codes(), maybe(codes())], geometry),
            Sample("QuantizeLinear", 13, [floats(2, 3, 4), scale, codes(3)], axis),
            Sample("DequantizeLinear", 13, [codes(2, 3, 4), scale, maybe(codes(3))], axis),
            Sample("DynamicQuantizeLinear", 11, [floats(3, 4) * pick([0, 1, 1])], {}, 3),
        ]
    )


@sampler
def along_an_axis() -> Sample:
    x, axis, flag = floats(*several(3, 2, 5)), between(-3, 2), between(0, 1)
    on, extent = {"axis": axis}, x.shape[axis]
    ties, places = np.round(x), integers(-extent, extent - 1, *x.shape)
    bounds = [as_int64([value]) for value in (*several(2, -7, 7), axis, pick([-2, -1, 1, 3]))]
    summed = {"exclusive": flag, "reverse": between(0, 1)}
    combine = {"reduction": pick(["add", "mul", "min", "max"])}
    return pick(
        [
            Sample(pick(["Softmax", "LogSoftmax", "Hardmax"]), pick([11, 13]), [x], on),
            Sample(pick(["ArgMax", "ArgMin"]), 13, [ties], on | {"select_last_index": flag}),
            Sample("CumSum", 14, [x, np.array(axis)], summed),
            Sample("TopK", 11, [ties, as_int64([between(1, extent)])], on | {"largest": flag}, 2),
            Sample("Unique", 11, [np.sign(x)], pick([on, {}]) | {"sorted": flag}, 4),
            Sample("Compress", 11, [x, floats(extent) > 0], pick([on, {}])),
            Sample("ScatterElements", 18, [x, places, floats(*x.shape)], on | combine),
            Sample("Slice", 13, [x, *bounds]),
            Sample("Split", 13, [x, as_int64([1, 0, extent - 1])], on, 3),
            Sample("OneHot", 11, [places, np.array(extent), floats(2)], on),
            Sample("LpNormalization", 11, [ties], on | {"p": flag + 1}),
            Sample("LayerNormalization", 17, [x, floats(*x.shape[axis:])], on, 3),
            Sample("DFT", 20, [floats(*x.shape, flag + 1), maybe(np.array(6)), np.array(axis % 3)]),
        ]
    )


@sampler
def rearrangement() -> Sample:
    x, channel = floats(2, 4, *(2 * half for half in several(2, 2, 3))), floats(4)
    mode = {"mode": pick(["constant", "edge", "reflect", "wrap"])}
    block = several(2, 1, 3)
    columns = floats(2, 2 * math.prod(block), (6 - block[0]) * (6 - block[1]))
    return pick(
        [
            Sample("Pad", 19, [x, integers(0, 3, 4), None, as_int64([-1, 2])], mode),
            Sample("Tile", 13, [x, integers(0, 2, 4)]),
            Sample("Trilu", 14, [x, integers(-3, 3)], {"upper": between(0, 1)}),
            Sample("DepthToSpace", 13, [x], {"blocksize": 2, "mode": pick(["DCR", "CRD"])}),
            Sample("SpaceToDepth", 13, [x], {"blocksize": 2}),
            Sample("CenterCropPad", 18, [x, integers(1, 8, 2)], {"axes": [-1, 1]}),
            Sample("Col2Im", 18, [columns, as_int64([5, 5]), as_int64(block)]),
            Sample("LRN", 13, [x], {"size": pick([1, 3, 5]), "alpha": 0.3}),
            Sample("InstanceNormalization", 11, [x, channel, channel]),
            Sample("GroupNormalization", 21, [x, channel, channel], {"num_groups": 2}),
            Sample("Det", 11, [floats(3, *[between(1, 5)] * 2)]),
        ]
    )
