"""The fused operators of com.microsoft, one at a time, against ONNX Runtime."""

import numpy as np
import pytest

from tests.e2e.binary import inspect_model, stator
from tests.e2e.checks import assert_mentions
from tests.e2e.nodes import MICROSOFT, Constant, assert_matches_peer, floats, one_node

RNG = np.random.default_rng(0)
BATCH, LENGTH, WIDTH = 3, 5, 12


def data(*shape):
    return floats(RNG, *shape)


def weights(*shape):
    return Constant(data(*shape))


def integers(dtype, *shape, spread=60):
    """Small enough that ONNX Runtime's 16-bit partial sums cannot saturate."""
    middle = 128 if dtype == np.uint8 else 0
    return RNG.integers(middle - spread, middle + spread, shape).astype(dtype)


def quantized(dtype, *shape, constant=False):
    """Integers, their scale and their zero point."""
    x = integers(dtype, *shape)
    return [Constant(x) if constant else x, *scale_and_zero(dtype)]


def scale_and_zero(dtype, *shape):
    scale = RNG.uniform(0.01, 0.02, shape)
    return [Constant(scale, np.float32), Constant(integers(dtype, *shape, spread=4))]


X = data(BATCH, LENGTH, WIDTH)
OTHER_KEYS = data(BATCH, 7, WIDTH)
LENGTHS = np.int32([5, 2, 1])
PADDING = (np.arange(LENGTH) < LENGTHS[:, None]).astype(np.int32)
PAIRS = np.maximum(RNG.integers(2, size=(BATCH, LENGTH, LENGTH)), np.eye(LENGTH)).astype(np.int32)
ENDS_THEN_STARTS = np.int32([5, 4, 3, 0, 2, 1])
PROJECTION = [X, weights(WIDTH, 3 * WIDTH), weights(3 * WIDTH)]
HEADS = {"num_heads": 3}
IDS = RNG.integers(7, size=(BATCH, LENGTH)).astype(np.int32)
TABLES = [weights(7, WIDTH), weights(9, WIDTH), weights(2, WIDTH)]
NORM = [weights(WIDTH), weights(WIDTH)]
IMAGE = [data(2, 3, 6, 7), weights(5, 3, 3, 3), weights(5)]


def q_attention(per_column):
    x, x_scale, x_zero = quantized(np.uint8, *X.shape)
    scale, zero = scale_and_zero(np.int8, *([3 * WIDTH] if per_column else []))
    matrix = Constant(integers(np.int8, WIDTH, 3 * WIDTH))
    return [x, matrix, weights(3 * WIDTH), x_scale, scale, LENGTHS, x_zero, zero]


def integer_product(*columns):
    a, a_scale, a_zero = quantized(np.uint8, *X.shape)
    scale, zero = scale_and_zero(np.int8, *columns)
    return [a, Constant(integers(np.int8, WIDTH, 7)), a_scale, scale, a_zero, zero, weights(7)]


def q_embedding():
    parts = [quantized(np.uint8, *x.array.shape, constant=True) for x in TABLES + NORM]
    tables, scales, zeros = zip(*parts, strict=True)
    return [IDS, IDS % 2, *tables, PADDING, *scales, *zeros]


ATTENTION_CASES = [
    *[
        ("Attention", [*PROJECTION, mask], HEADS | options)
        for mask in (None, LENGTHS, PADDING, PAIRS)
        for options in ({}, {"unidirectional": 1, "scale": 0.3, "mask_filter_value": -2.0})
    ],
    ("Attention", [*PROJECTION, ENDS_THEN_STARTS], HEADS),
    ("Attention", [*PROJECTION, PADDING, None, data(1, 3, LENGTH, LENGTH)], HEADS),
    ("Attention", [X, weights(WIDTH, 21), weights(21)], HEADS | {"qkv_hidden_sizes": [6, 6, 9]}),
    *[("QAttention", q_attention(per_column), HEADS) for per_column in (False, True)],
    *[
        ("MultiHeadAttention", [X, data(*X.shape), data(*X.shape), weights(36), mask], HEADS)
        for mask in (None, LENGTHS, PADDING, PAIRS)
    ],
    ("MultiHeadAttention", [X, X, X], HEADS | {"unidirectional": 1}),
    ("MultiHeadAttention", [X, OTHER_KEYS, data(BATCH, 7, 9), weights(33)], HEADS),
    ("MultiHeadAttention", [X, OTHER_KEYS, OTHER_KEYS, None, None, data(BATCH, 1, 5, 7)], HEADS),
    ("MultiHeadAttention", [X, data(BATCH, 3, 7, 4), data(BATCH, 3, 7, 4), weights(36)], HEADS),
]

WITH_SUM = {"outputs": ("y", "", "", "sum"), "epsilon": 1e-3}
EMBEDDED = {"outputs": ("y", "lengths")}
U8_RESULT = scale_and_zero(np.uint8)

OTHER_CASES = [
    ("SkipLayerNormalization", [X, data(*X.shape), *NORM, weights(WIDTH)], WITH_SUM),
    ("SkipLayerNormalization", [X, data(LENGTH, WIDTH), NORM[0]], {}),
    ("SkipSimplifiedLayerNormalization", [X, data(*X.shape), *NORM], WITH_SUM),
    ("EmbedLayerNormalization", [IDS, IDS % 2, *TABLES, *NORM, PADDING], EMBEDDED),
    (
        "EmbedLayerNormalization",
        [IDS, None, *TABLES[:2], None, *NORM, None, IDS[:1] + 1],
        {"outputs": ("y", "lengths", "sum")},
    ),
    ("QEmbedLayerNormalization", q_embedding(), EMBEDDED),
    *[(op_type, [4 * X], {}) for op_type in ("Gelu", "FastGelu", "QuickGelu")],
    *[(op_type, [4 * X, weights(WIDTH)], {}) for op_type in ("BiasGelu", "FastGelu")],
    ("QuickGelu", [4 * X], {"alpha": 1.0}),
    ("FusedMatMul", [X, OTHER_KEYS], {"transB": 1, "alpha": 0.3}),
    ("FusedMatMul", [X, data(LENGTH, 2)], {"transA": 1}),
    ("FusedMatMul", [data(5, 3, 4), data(4, 3, 2)], {"transBatchA": 1, "transBatchB": 1}),
    ("FusedMatMul", [data(4, 2, 3, 5), data(2, 3, 4, 6)], {"transBatchA": 1, "transA": 1}),
    *[
        ("FusedGemm", [X[0], weights(7, WIDTH), weights(7)], {"transB": 1, "beta": 0.5, **options})
        for options in (
            {"activation": "Relu"},
            {"activation": "LeakyRelu", "activation_alpha": 0.2},
            {"activation": "HardSigmoid", "activation_alpha": 0.3, "activation_beta": 0.4},
        )
    ],
    ("FusedConv", IMAGE, {"activation": "Clip", "activation_params": [-0.5, 1.0]}),
    ("FusedConv", IMAGE, {"activation": "HardSigmoid", "activation_params": [0.3, 0.4]}),
    ("FusedConv", [*IMAGE, data(2, 5, 6, 7)], {"activation": "Relu", "pads": [1] * 4}),
    *[("CDist", [X[0], OTHER_KEYS[0]], {"metric": name}) for name in ("euclidean", "sqeuclidean")],
    *[("MatMulIntegerToFloat", integer_product(*columns), {}) for columns in ([], [7])],
    ("DynamicQuantizeMatMul", [X, *quantized(np.int8, WIDTH, 7, constant=True), weights(7)], {}),
    ("DequantizeLinear", quantized(np.int8, 4, 5), {}),
    ("QuantizeLinear", [X, *U8_RESULT], {}),
    *[
        (
            "QGemm",
            [*quantized(np.uint8, 4, 6), *quantized(np.int8, 5, 6), np.int32(range(5)), *result],
            {"transB": 1},
        )
        for result in ([], U8_RESULT)
    ],
    *[
        (op_type, [*quantized(dtype, 4, 5), *quantized(dtype, 5), *scale_and_zero(dtype)], {})
        for op_type in ("QLinearAdd", "QLinearMul")
        for dtype in (np.uint8, np.int8)
    ],
    *[
        (op_type, [*quantized(np.uint8, 2, 3, 5, 5), *U8_RESULT], options)
        for op_type, options in (
            ("QLinearSigmoid", {}),
            ("QLinearLeakyRelu", {"alpha": 0.3}),
            ("QLinearGlobalAveragePool", {}),
            ("QLinearGlobalAveragePool", {"channels_last": 1}),
            ("QLinearAveragePool", {"kernel_shape": [3, 3]}),
        )
    ],
    *[
        (
            "QLinearSoftmax",
            [*quantized(np.uint8, 2, 3, 4), Constant(1 / 256, np.float32), Constant(0, np.uint8)],
            {"axis": 1, "opset": opset},
        )
        for opset in (11, 13)
    ],
    (
        "QLinearConcat",
        [*U8_RESULT, *quantized(np.uint8, 2, 3), *quantized(np.uint8, 2, 4)],
        {"axis": 1},
    ),
    (
        "QLinearWhere",
        [X > 0, *quantized(np.uint8, *X.shape), *quantized(np.uint8, *X.shape), *U8_RESULT],
        {},
    ),
]


def each(cases):
    names = ("op_type", "operands", "options")
    return pytest.mark.parametrize(names, cases, ids=[case[0] for case in cases])


@each(ATTENTION_CASES + OTHER_CASES)
def test_matches_onnx_runtime(tmp_path, op_type, operands, options):
    assert_matches_peer(*one_node(tmp_path, MICROSOFT, op_type, operands, **options))


@each(ATTENTION_CASES)
def test_attention_is_one_step(tmp_path, op_type, operands, options):
    model, _ = one_node(tmp_path, MICROSOFT, op_type, operands, **options)
    steps = [step["op"] for step in inspect_model(model)["steps"]]
    assert steps.count("Attention") == 1
    assert not {"Softmax", "Transpose"} & set(steps)


@pytest.mark.parametrize(
    ("op_type", "operands", "options", "cause"),
    [
        ("Attention", [*PROJECTION, None, data(2, BATCH, 3, 1, 4)], HEADS, "past state"),
        ("Attention", PROJECTION, HEADS | {"outputs": ("y", "present")}, "output 1"),
        ("Attention", PROJECTION, HEADS | {"do_rotary": 1}, "do_rotary"),
        ("Attention", PROJECTION, {"num_heads": 0}, "0 heads"),
        ("Attention", [*PROJECTION, PAIRS[:, None]], HEADS, "rank"),
        ("MultiHeadAttention", [data(BATCH, LENGTH, 3, 3, 4)], HEADS, "packed"),
        ("MultiHeadAttention", [X, X, X, None, None, None, X, X], HEADS, "past state"),
        ("SkipLayerNormalization", [X, X, *NORM], {"outputs": ("y", "mean")}, "output 1"),
        ("EmbedLayerNormalization", [IDS, IDS, *TABLES[:2], None, *NORM], {}, "missing"),
        ("FusedConv", IMAGE, {"activation": "Exp"}, "Exp"),
        ("FusedConv", IMAGE, {"activation": "Clip"}, "0 parameters"),
        ("CDist", [X[0], X[0]], {"metric": "cosine"}, "cosine"),
    ],
)
def test_what_is_not_implemented_is_refused(tmp_path, op_type, operands, options, cause):
    model, _ = one_node(tmp_path, MICROSOFT, op_type, operands, **options)
    assert_mentions(stator("inspect", model, status=1).stderr, "'subject'", cause)
