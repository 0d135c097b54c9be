"""Each function draws one node: its type, operands, attributes and, if not 1, output count."""

import numpy as np

from tests.e2e.nodes import floats


def ints(rng, low, high, count):
    return rng.integers(low, high + 1, count).tolist()


def window(rng, axes):
    kernel = ints(rng, 1, 4, axes)
    return {
        "kernel_shape": kernel,
        "strides": ints(rng, 1, 3, axes),
        "dilations": ints(rng, 1, 2, axes),
        "pads": [int(rng.integers(size)) for size in kernel * 2],
    }


def conv(rng):
    axes, groups = ints(rng, 1, 3, 1)[0], int(rng.choice([1, 1, 3, 19]))
    depth, columns = (1, 1) if groups == 19 else ints(rng, 1, 18, 2)
    attributes = window(rng, axes) | {"group": groups}
    image = floats(rng, 2, groups * depth, *ints(rng, 8, 15, axes))
    weights = floats(rng, groups * columns, depth, *attributes["kernel_shape"])
    return "Conv", [image, weights, floats(rng, groups * columns)], attributes


def pool(rng):
    axes = ints(rng, 1, 3, 1)[0]
    attributes = window(rng, axes) | {"ceil_mode": int(rng.integers(2))}
    image = floats(rng, 2, 11, *ints(rng, 8, 15, axes))
    if rng.integers(2):
        return "MaxPool", [image], attributes
    # ONNX Runtime miscounts dilated or uneven padding, which has a test of its own below.
    if rng.integers(2):
        even = [min(attributes["pads"][:axes])] * 2 * axes
        attributes |= {"count_include_pad": 1, "dilations": [1] * axes, "pads": even}
    return "AveragePool", [image], attributes


def matmul(rng):
    m, k, n = ints(rng, 1, 20, 3)
    a, b = (rng.choice(5) for _ in range(2))
    left = [(k,), (m, k), (3, m, k), (2, 1, m, k), (2, 3, m, k)][a]
    right = [(k,), (k, n), (3, k, n), (1, k, n), (2, 1, k, n)][b]
    return "MatMul", [floats(rng, *left), floats(rng, *right)], {}


def gemm(rng):
    m, k, n = ints(rng, 1, 20, 3)
    flip_a, flip_b = ints(rng, 0, 1, 2)
    a, b = floats(rng, m, k), floats(rng, k, n)
    c = floats(rng, *[(), (n,), (m, 1), (m, n)][rng.integers(4)])
    attributes = {"transA": flip_a, "transB": flip_b, "alpha": 0.5, "beta": 2.0}
    return "Gemm", [a.T.copy() if flip_a else a, b.T.copy() if flip_b else b, c], attributes


def reduction(rng):
    x = floats(rng, *ints(rng, 1, 6, 5))
    axes = rng.permutation(5)[: rng.integers(1, 6)] - 5 * rng.integers(2)
    op = rng.choice(["Sum", "Mean", "Max", "Min", "Prod", "L1", "L2", "SumSquare"])
    return f"Reduce{op}", [x, axes], {"keepdims": int(rng.integers(2))}


def slicing(rng):
    steps = rng.choice([-3, -1, 1, 1, 2], 2)
    bounds = rng.integers(-8, 9, (2, 2))
    return "Slice", [floats(rng, 4, 5, 6), *bounds, rng.permutation(3)[:2], steps], {}


def transpose(rng):
    x = rng.integers(0, 99, ints(rng, 1, 4, 5)).astype(rng.choice(["u1", "i2", "f4", "i8"]))
    return "Transpose", [x], {"perm": rng.permutation(5).tolist()}


def gather(rng):
    indices = rng.integers(-4, 4, ints(rng, 1, 3, rng.integers(3))).astype(rng.choice(["i4", "i8"]))
    return "Gather", [floats(rng, 4, 5, 6), np.asarray(indices)], {"axis": int(rng.integers(-3, 3))}


def broadcast(rng):
    shape = np.array(ints(rng, 1, 9, 4))
    a, b = (floats(rng, *np.where(rng.integers(0, 3, 4), shape, 1)[skip:]) for skip in (0, 1))
    return str(rng.choice(["Add", "Sub", "Mul", "Max"])), [a, b], {}


def pick(rng, *choices):
    return choices[rng.integers(len(choices))]


def flag(rng):
    return int(rng.integers(2))


def quantized(rng, dtype, *shape):
    limits = np.iinfo(dtype)
    return np.asarray(rng.integers(limits.min, limits.max + 1, shape, dtype))


def typed_matmul(rng):
    op, arrays, attributes = matmul(rng)
    dtype = pick(rng, "f8", "i4", "i8")
    return op, [(array * 50).astype(dtype) for array in arrays], attributes


def conv_transpose(rng):
    axes, groups, depth, columns = ints(rng, 1, 3, 4)
    attributes = window(rng, axes) | {"group": groups}
    attributes["output_padding"] = [int(rng.integers(stride)) for stride in attributes["strides"]]
    image = floats(rng, 2, groups * depth, *ints(rng, 4, 6, axes))
    weights = floats(rng, groups * depth, columns, *attributes["kernel_shape"])
    return "ConvTranspose", [image, weights, floats(rng, groups * columns)], attributes


def pool_indices(rng):
    axes = ints(rng, 1, 3, 1)[0]
    attributes = window(rng, axes) | {"storage_order": flag(rng)}
    return "MaxPool", [floats(rng, 2, 3, *ints(rng, 8, 10, axes))], attributes, 2


def pad(rng):
    mode = pick(rng, "constant", "edge", "reflect", "wrap")
    x = (floats(rng, *ints(rng, 4, 6, 3)) * 99).astype(pick(rng, "f4", "i8", "i1"))
    amounts = rng.integers(-1 if mode == "constant" else 0, 4, 4)
    return "Pad", [x, amounts, np.array(7, x.dtype), rng.permutation(3)[:2]], {"mode": mode}


def resize(rng):
    mode = pick(rng, "nearest", "linear", "cubic")
    coordinates = pick(rng, "half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric")
    attributes = {"mode": mode, "coordinate_transformation_mode": coordinates}
    x = floats(rng, 2, 3, *rng.choice([4, 8, 16], 2))
    if mode == "nearest":
        attributes["nearest_mode"] = pick(rng, "floor", "ceil", "round_prefer_floor")
    if mode == "nearest" or (coordinates != "align_corners" and flag(rng)):
        attributes["coordinate_transformation_mode"] = pick(rng, "half_pixel", "asymmetric")
        scales = np.array([1, 1, *rng.choice([0.5, 0.75, 1.5, 2, 3], 2)], np.float32)
        return "Resize", [x, None, scales], attributes
    return "Resize", [x, None, None, np.array([2, 3, *ints(rng, 2, 19, 2)])], attributes


def grid_sample(rng):
    axes = ints(rng, 2, 3, 1)[0]
    attributes = {
        "mode": pick(rng, "linear", "nearest"),
        "padding_mode": pick(rng, "zeros", "border", "reflection"),
        "align_corners": flag(rng),
    }
    grid = floats(rng, 2, *ints(rng, 1, 4, axes), axes) * 3
    return "GridSample", [floats(rng, 2, 9, *ints(rng, 2, 6, axes)), grid], attributes


def roi_align(rng):
    corners = np.sort(floats(rng, 5, 2, 2) * 14 + 8, axis=1).reshape(5, 4)
    attributes = {
        "coordinate_transformation_mode": pick(rng, "half_pixel", "output_half_pixel"),
        "output_height": 3,
        "output_width": 2,
        "sampling_ratio": int(rng.integers(3)),
        "spatial_scale": 0.5,
    }
    return "RoiAlign", [floats(rng, 2, 9, 7, 8), corners, rng.integers(2, size=5)], attributes


def suppression(rng):
    centred = flag(rng)
    boxes = np.abs(floats(rng, 2, 30, 4))
    limits = [np.array([rng.integers(12)]), np.abs(floats(rng, 1)) / 2, floats(rng, 1)]
    return (
        "NonMaxSuppression",
        [boxes, floats(rng, 2, 3, 30), *limits],
        {"center_point_box": centred},
    )


def top_k(rng):
    x = rng.integers(-5, 5, ints(rng, 4, 9, 3)).astype(pick(rng, "f4", "f8", "i4", "i8"))
    attributes = {"axis": int(rng.integers(-3, 3)), "largest": flag(rng)}
    return "TopK", [x, rng.integers(5, size=1)], attributes, 2


def unique(rng):
    x = rng.integers(-1, 1, ints(rng, 1, 5, 3)).astype(pick(rng, "f4", "i1", "i8"))
    axis = pick(rng, {}, {"axis": 0}, {"axis": 1}, {"axis": -1})
    return "Unique", [x], {"sorted": flag(rng)} | axis, 4


def cumulative_sum(rng):
    x = (floats(rng, *ints(rng, 1, 5, 3)) * 9).astype(pick(rng, "f4", "f8", "i8"))
    attributes = {"exclusive": flag(rng), "reverse": flag(rng)}
    return "CumSum", [x, np.array(rng.integers(-3, 3))], attributes


def scatter(rng):
    attributes = {"reduction": pick(rng, "add", "mul", "max", "min")}
    if flag(rng):
        indices = rng.integers(-4, 4, (3, 2, 4))
        operands = [floats(rng, 4, 5, 6), indices, floats(rng, *indices.shape)]
        return "ScatterElements", operands, attributes | {"axis": int(rng.integers(-3, 3))}
    depth = int(rng.integers(1, 4))
    updates = floats(rng, 7, *(4, 5, 6)[depth:])
    return "ScatterND", [floats(rng, 4, 5, 6), rng.integers(-4, 4, (7, depth)), updates], attributes


def einsum(rng):
    sizes = dict(zip("abcde", ints(rng, 1, 4, 5), strict=True))
    terms = [
        "".join(rng.choice(list(sizes), rng.integers(1, 4))) for _ in range(rng.integers(1, 4))
    ]
    result = "".join(rng.permutation(sorted(set("".join(terms))))[: rng.integers(4)])
    batch = pick(rng, (), (2,), (2, 3))
    operands = [floats(rng, *batch, *(sizes[label] for label in term)) for term in terms]
    dots = "..." if batch else ""
    equation = f"{','.join(dots + term for term in terms)} -> {dots}{result}"
    return "Einsum", operands, {"equation": equation}


def recurrent(rng):
    op, gates = pick(rng, ("RNN", 1), ("GRU", 3), ("LSTM", 4))
    direction = pick(rng, "forward", "reverse", "bidirectional")
    ways = 2 if direction == "bidirectional" else 1
    steps, batch, depth, hidden = *ints(rng, 1, 7, 3), pick(rng, 1, 5, 18)
    operands = [
        floats(rng, steps, batch, depth),
        floats(rng, ways, gates * hidden, depth),
        floats(rng, ways, gates * hidden, hidden) / 2,
        pick(rng, None, floats(rng, ways, 2 * gates * hidden)),
        pick(rng, None, rng.integers(1, steps + 1, batch, np.int32)),
        pick(rng, None, floats(rng, ways, batch, hidden)),
    ]
    attributes = {"direction": direction, "hidden_size": hidden}
    if op == "GRU":
        attributes["linear_before_reset"] = flag(rng)
    if op == "LSTM":
        operands += [
            floats(rng, ways, batch, hidden),
            pick(rng, None, floats(rng, ways, 3 * hidden)),
        ]
    if op == "RNN":
        attributes |= pick(rng, {"clip": 0.5}, {"activations": ["Relu"] * ways})
    return op, operands, attributes, 3 if op == "LSTM" else 2


# The operands of these two are unsigned: on x86 without VNNI, ONNX Runtime saturates other sums.
def integer_matmul(rng):
    m, k, n = *ints(rng, 1, 9, 1), int(rng.choice([1, 15, 16, 17, 700])), *ints(rng, 1, 9, 1)
    operands = [quantized(rng, "u1", 2, m, k), quantized(rng, "u1", k, n), quantized(rng, "u1")]
    return "MatMulInteger", [*operands, quantized(rng, "u1", *pick(rng, (), (n,)))], {}


def integer_conv(rng):
    attributes = window(rng, 2)
    depth = pick(rng, 3, 200)
    weights = quantized(rng, "u1", 5, depth, *attributes["kernel_shape"])
    zero_points = [pick(rng, np.zeros((), "u1"), quantized(rng, "u1")) for _ in range(2)]
    return "ConvInteger", [quantized(rng, "u1", 2, depth, 8, 9), weights, *zero_points], attributes


def quantization(rng):
    dtype, axis = pick(rng, "u1", "i1"), int(rng.integers(-3, 3))
    shape = ints(rng, 2, 5, 3)
    each = pick(rng, (), (shape[axis],))
    parameters = [np.asarray(np.abs(floats(rng, *each)) / 50 + 1e-3), quantized(rng, dtype, *each)]
    if flag(rng):
        return "QuantizeLinear", [floats(rng, *shape), *parameters], {"axis": axis}
    return "DequantizeLinear", [quantized(rng, dtype, *shape), *parameters], {"axis": axis}


DRAWS = [
    *(conv, conv_transpose, pool, pool_indices, resize, grid_sample, roi_align, suppression),
    *(matmul, typed_matmul, gemm, einsum, recurrent, integer_matmul, integer_conv, quantization),
    *(reduction, cumulative_sum, top_k, unique, broadcast),
    *(slicing, transpose, gather, scatter, pad),
]
