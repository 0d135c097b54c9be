"""Seeded shapes and attributes, and the forms that files take, against ONNX Runtime."""

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import helper, numpy_helper

from tests.e2e.binary import run_model
from tests.e2e.checks import assert_same_outputs
from tests.e2e.graphs import write_model

TRIALS = 25


def floats(rng, *shape):
    return rng.uniform(-1, 1, shape).astype(np.float32)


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
    axes, groups = ints(rng, 1, 2, 1)[0], int(rng.choice([1, 1, 3, 19]))
    depth, columns = (1, 1) if groups == 19 else ints(rng, 1, 18, 2)
    attributes = window(rng, axes) | {"group": groups}
    image = floats(rng, 2, groups * depth, *ints(rng, 8, 15, axes))
    weights = floats(rng, groups * columns, depth, *attributes["kernel_shape"])
    return "Conv", [image, weights, floats(rng, groups * columns)], attributes


def pool(rng):
    axes = ints(rng, 1, 2, 1)[0]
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


def check_against_onnxruntime(path, model, inputs):
    onnx.save(model, path)
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    session = onnxruntime.InferenceSession(path, options)
    names = [output.name for output in session.get_outputs()]
    expected = dict(zip(names, session.run(None, inputs), strict=True))
    assert_same_outputs(run_model(path, inputs), expected, rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("operands", ["constant", "inputs"])
@pytest.mark.parametrize(
    "draw", [conv, pool, matmul, gemm, reduction, slicing, transpose, gather, broadcast]
)
def test_operator(tmp_path, draw, operands):
    rng = np.random.default_rng(len(operands))
    for _ in range(TRIALS):
        op, arrays, attributes = draw(rng)
        named = {f"x{index}": array for index, array in enumerate(arrays)}
        inputs = named if operands == "inputs" else {"x0": arrays[0]}
        declared = [
            helper.make_tensor_value_info(
                name, helper.np_dtype_to_tensor_dtype(array.dtype), [None] * array.ndim
            )
            for name, array in inputs.items()
        ]
        weights = [numpy_helper.from_array(a, n) for n, a in named.items() if n not in inputs]
        node = helper.make_node(op, list(named), ["y"], **attributes)
        result = [helper.make_empty_tensor_value_info("y")]
        graph = helper.make_graph([node], op, declared, result, weights)
        model = helper.make_model(graph, ir_version=9, opset_imports=[helper.make_opsetid("", 20)])
        print(op, [array.shape for array in arrays], attributes)
        check_against_onnxruntime(tmp_path / "model.onnx", model, inputs)


def test_an_average_counts_uneven_padding(tmp_path):
    x = floats(np.random.default_rng(0), 2, 3, 13, 10)
    model = write_model(
        tmp_path / "model.onnx",
        """g (float[a, b, c, d] x) => (float[?, ?, ?, ?] y) {
            y = AveragePool<kernel_shape = [4, 2], dilations = [1, 2], pads = [2, 1, 3, 0],
                            count_include_pad = 1>(x)
        }""",
    )
    padded = np.pad(x, [(0, 0), (0, 0), (2, 3), (1, 0)])
    windows = np.lib.stride_tricks.sliding_window_view(padded, (4, 3), axis=(2, 3))
    expected = {"y": windows[..., ::2].mean(axis=(-2, -1))}
    assert_same_outputs(run_model(model, {"x": x}), expected, rtol=1e-4, atol=1e-5)


FORMS = {
    "attributes that became inputs": """
        <ir_version: 4, opset_import: ["" : 9]>
        g (float[a, b, c] x) => (float[?, ?, ?] y, float[?, ?, ?] z) {
            cut = Slice<starts = [1], ends = [100], axes = [2]>(x)
            clipped = Clip<min = -0.5>(cut)
            wide = Unsqueeze<axes = [0]>(clipped)
            mean = ReduceMean<axes = [1]>(wide)
            narrow = Squeeze<axes = [0]>(mean)
            flat = Softmax(narrow)
            y, z = Split<axis = 1, split = [1, 2]>(flat)
        }""",
    "nodes out of order, and weights listed as inputs": """
        <ir_version: 3, opset_import: ["" : 8]>
        g (float[a, b, c] x, float[1] w) => (float[a, b, c] y) <float[1] w = {3}> {
            y = Tanh(scaled)
            scaled = Mul(x, w)
        }""",
    "nested functions with attributes": """
        <ir_version: 9, opset_import: ["" : 18, "local" : 1]>
        g (float[a, b, c] x) => (float[a, b, c] y) {
            t = local.Twice<slope = 0.5>(x)
            y = local.Leak(t)
        }
        <domain: "local", opset_import: ["" : 18]>
        Leak<rate: float = 0.25>(x) => (y) { y = LeakyRelu<alpha: float = @rate>(x) }
        <domain: "local", opset_import: ["" : 18, "local" : 1]>
        Twice<slope>(x) => (y) {
            t = local.Leak<rate: float = @slope>(x)
            y = local.Leak<rate: float = @slope>(t)
        }""",
    "sequences of pieces": """
        <ir_version: 9, opset_import: ["" : 18]>
        g (float[a, b, c] x) => (float[?, ?, ?] last, float[?, ?, ?] stacked, float[?, ?, ?] joined)
                <int64 three = {3}, int64 back = {-1}, int64[2] sizes = {1, 2}> {
            even = SplitToSequence<axis = -1>(x, three)
            last = SequenceAt(even, back)
            rows = SplitToSequence<axis = 1, keepdims = 0>(x)
            stacked = ConcatFromSequence<axis = 0, new_axis = 1>(rows)
            listed = SplitToSequence<axis = 1>(x, sizes)
            longer = SequenceInsert(listed, x, back)
            joined = ConcatFromSequence<axis = 1>(longer)
        }""",
    "a branch in a loop that reads outer values": """
        <ir_version: 9, opset_import: ["" : 18]>
        g (float[a, b, c] x) => (float[?, ?, ?] y, float[?] sums) <int64 n = {4}, bool go = {1}> {
            outer = Tanh(x)
            y, sums = Loop(n, go, x) <body = step (int64 i, bool c, float[?, ?, ?] v)
                    => (bool next, float[?, ?, ?] w, float sum) <int64 two = {2}> {
                next = Identity(c)
                early = Less(i, two)
                w = If(early) <
                    then_branch = grow () => (float[?, ?, ?] t) { t = Concat<axis = 0>(v, outer) },
                    else_branch = flip () => (float[?, ?, ?] e) { e = Neg(v) }>
                sum = ReduceSum<keepdims = 0>(w)
            }>
        }""",
}


@pytest.mark.parametrize("form", FORMS)
def test_file_form(tmp_path, form):
    inputs = {"x": floats(np.random.default_rng(0), 2, 3, 4)}
    check_against_onnxruntime(tmp_path / "model.onnx", onnx.parser.parse_model(FORMS[form]), inputs)
