"""The operators of ai.onnx.ml other than trees, against ONNX Runtime."""

import numpy as np
import pytest
from onnx import helper, numpy_helper

from loadtest.model_folder import save_arrays
from tests.e2e.binary import run_model, stator
from tests.e2e.checks import assert_mentions
from tests.e2e.nodes import (
    ML,
    Constant,
    assert_matches_peer,
    declare,
    floats,
    one_node,
    save_graph,
)

RNG = np.random.default_rng(0)
X = floats(RNG, 9, 4)
WHOLE = RNG.integers(-2, 4, (9, 4))
GAPS = np.where(WHOLE == 1, np.float32("nan"), X)
WITH_ZERO_ROW = np.vstack([X, np.zeros((1, 4), np.float32)])
WORDS = np.array([["red", "", "blue"], ["grün", "red", "reddish"]])
COLOURS = ["blue", "red", "grün", ""]
CLASSIFIER = {"outputs": ("label", "scores")}


def numbers(count):
    return floats(RNG, count).tolist()


def tensor(values, dtype):
    return numpy_helper.from_array(np.array(values, dtype))


def linear(rows, **others):
    return {"coefficients": numbers(4 * rows), "intercepts": numbers(rows), **others}


def machine(kernel, classes, platt):
    pairs = classes * (classes - 1) // 2
    sizes = [3, 1, 4, 2][:classes]
    return CLASSIFIER | {
        "kernel_type": kernel,
        "kernel_params": [0.7, 0.3, 3.0],
        "vectors_per_class": sizes,
        "support_vectors": numbers(4 * sum(sizes)),
        "coefficients": numbers((classes - 1) * sum(sizes)),
        "rho": numbers(pairs),
        "classlabels_strings": COLOURS[:classes],
        **({"prob_a": numbers(pairs), "prob_b": numbers(pairs)} if platt else {}),
    }


def regression_machine(**others):
    vectors = {"n_supports": 5, "support_vectors": numbers(20), "coefficients": numbers(5)}
    return vectors | {"kernel_type": "RBF", "kernel_params": [0.7, 0, 0.0], "rho": [0.1], **others}


SCALER = {"offset": numbers(4), "scale": numbers(4)}
MAPPER = {"cats_strings": COLOURS, "cats_int64s": [3, -1, 0, 9]}
NAN = float("nan")

CASES = [
    *[("Scaler", [x], SCALER) for x in (X, X[0], X.astype(np.float64), WHOLE)],
    ("Scaler", [X], {"offset": [0.5], "scale": [2.0]}),
    ("Imputer", [GAPS], {"imputed_value_floats": numbers(4), "replaced_value_float": NAN}),
    ("Imputer", [WITH_ZERO_ROW], {"imputed_value_floats": [7.0]}),
    ("Imputer", [WHOLE], {"imputed_value_int64s": [5, 6, 7, 8], "replaced_value_int64": -1}),
    *[
        ("Normalizer", [x], {"norm": norm})
        for norm in ("MAX", "L1", "L2")
        for x in (WITH_ZERO_ROW, X[0], WHOLE)
    ],
    ("Binarizer", [X], {"threshold": float(X[0, 0])}),
    *[
        ("ArrayFeatureExtractor", [x, Constant(indices)], {})
        for x in (X, X[0], WORDS, X.reshape(3, 3, 4))
        for indices in (1, [[2], [0]])
    ],
    ("FeatureVectorizer", [X, X[:, :2], X], {"inputdimensions": [4, 3, 1]}),
    ("FeatureVectorizer", [WHOLE.reshape(9, 2, 2)], {"inputdimensions": [4]}),
    ("OneHotEncoder", [WORDS], {"cats_strings": COLOURS}),
    *[("OneHotEncoder", [x], {"cats_int64s": [2, -1, 0]}) for x in (WHOLE, 3 * X)],
    ("CategoryMapper", [WORDS], MAPPER),
    ("CategoryMapper", [WHOLE], MAPPER | {"default_string": "other"}),
    *[("LabelEncoder", [x], {"classes_strings": COLOURS, "ml_opset": 1}) for x in (WORDS, WHOLE)],
    ("LabelEncoder", [WORDS], {"keys_strings": COLOURS, "values_floats": numbers(4)}),
    ("LabelEncoder", [WORDS], {"keys_strings": COLOURS, "values_strings": list("abcd")}),
    ("LabelEncoder", [WHOLE], {"keys_int64s": [0, 3], "values_int64s": [2**60, 4]}),
    (
        "LabelEncoder",
        [GAPS],
        {"keys_floats": [NAN, float(X[0, 0])], "values_int64s": [1, 2], "ml_opset": 4},
    ),
    (
        "LabelEncoder",
        [WHOLE.astype(np.float64)],
        {
            "keys_tensor": tensor([2, -0.0], np.float64),
            "values_tensor": tensor([0.1, 0.2], np.float64),
            "default_tensor": tensor([9], np.float64),
            "ml_opset": 4,
        },
    ),
    *[("LinearRegressor", [x], linear(3, targets=3)) for x in (X, X[0])],
    ("LinearRegressor", [X], {"coefficients": numbers(4)}),
    *[
        ("LinearClassifier", [x], linear(4, classlabels_strings=COLOURS, **CLASSIFIER, **transform))
        for x in (X, WHOLE, X.astype(np.float64))
        for transform in ({}, {"post_transform": "SOFTMAX"}, {"post_transform": "LOGISTIC"})
    ],
    ("LinearClassifier", [X], linear(1, classlabels_ints=[4, 2], **CLASSIFIER)),
    *[
        ("SVMClassifier", [X], machine(kernel, classes, platt))
        for kernel in ("LINEAR", "POLY", "RBF", "SIGMOID")
        for classes in (2, 4)
        for platt in (False, True)
    ],
    ("SVMRegressor", [X], regression_machine()),
    ("SVMRegressor", [X], regression_machine(one_class=1)),
    ("SVMRegressor", [X + 1000], regression_machine(support_vectors=(X[:5] + 1000).ravel())),
    ("SVMRegressor", [X], {"coefficients": numbers(4), "rho": [0.2], "kernel_params": [0.0] * 3}),
]


@pytest.mark.parametrize(("op_type", "operands", "options"), CASES, ids=[case[0] for case in CASES])
def test_matches_onnx_runtime(tmp_path, op_type, operands, options):
    model, inputs = one_node(tmp_path, ML, op_type, operands, **options)
    assert_matches_peer(model, inputs)
    if operands[0].ndim > 1:
        outputs = run_model(model, {name: x[:0] for name, x in inputs.items()})
        assert all(len(y) == 0 for y in outputs.values())


@pytest.mark.parametrize(
    ("op_type", "x", "options", "cause"),
    [
        ("Scaler", X, {"offset": numbers(4), "scale": numbers(3)}, "one length"),
        ("Scaler", X[:, :1], SCALER, "[?, 1]"),
        ("Imputer", X, {"imputed_value_int64s": [1]}, "INT64"),
        ("Normalizer", X, {"norm": "L3"}, "L3"),
        ("OneHotEncoder", WORDS, {"cats_int64s": [1]}, "BYTES"),
        ("LabelEncoder", WORDS, {"keys_strings": COLOURS, "values_int64s": [1]}, "4 keys"),
        ("LinearRegressor", X, linear(2, targets=3), "3 targets"),
        ("LinearRegressor", X[:, :3], linear(1), "cannot multiply"),
        ("LinearClassifier", X, linear(2), "classlabels"),
        ("SVMClassifier", X, machine("RBF", 4, True) | {"rho": [1.0]}, "rho"),
        ("SVMClassifier", X, machine("RBF", 2, True) | {"vectors_per_class": [5, -1]}, "count"),
        ("SVMRegressor", X, regression_machine(n_supports=3), "3 support vectors"),
    ],
)
def test_malformed_node_is_refused(tmp_path, op_type, x, options, cause):
    model, _ = one_node(tmp_path, ML, op_type, [x], **options)
    assert_mentions(stator("inspect", model, status=1).stderr, "'subject'", cause)


def test_unknown_category_fails_the_request_if_the_encoder_says_so(tmp_path):
    model, inputs = one_node(tmp_path, ML, "OneHotEncoder", [WORDS], cats_strings=COLOURS, zeros=0)
    assert_matches_peer(model, {"x0": WORDS[:1]})
    save_arrays(tmp_path / "in.npz", inputs)
    result = stator("run", model, "--inputs", tmp_path / "in.npz", status=1)
    assert_mentions(result.stderr, "'x0'", "'reddish'")


def zip_map_before(folder, op_type):
    nodes = [
        helper.make_node("ZipMap", ["x"], ["maps"], "zip", domain=ML, classlabels_strings=COLOURS),
        helper.make_node(op_type, ["maps"], ["y"]),
    ]
    return save_graph(folder / "zip.onnx", nodes, [declare("x", X.dtype, [None, 4])], {}, ["y"])


def test_final_zip_map_is_its_tensor(tmp_path):
    outputs = run_model(zip_map_before(tmp_path, "Identity"), {"x": X})
    np.testing.assert_array_equal(outputs["y"], X, strict=True)


def test_zip_map_that_is_not_final_is_refused(tmp_path):
    result = stator("inspect", zip_map_before(tmp_path, "Shape"), status=1)
    assert_mentions(result.stderr, "'zip'", "final")
