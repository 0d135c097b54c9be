"""Seeded trees in both of ONNX's encodings, against ONNX Runtime, and trees that are malformed."""

from statistics import NormalDist

import numpy as np
import pytest
from onnx import numpy_helper
from onnx.reference import ReferenceEvaluator

from loadtest.model_folder import save_arrays
from tests.e2e.binary import run_model, stator
from tests.e2e.checks import assert_mentions, assert_same_outputs
from tests.e2e.nodes import ML, assert_matches_peer, one_node

FEATURES = 5
MODES = [f"BRANCH_{mode}" for mode in ("LEQ", "LT", "GTE", "GT", "EQ", "NEQ")]
MEMBER = len(MODES)
# Rows and thresholds are drawn from so few numbers that they often meet.
NUMBERS = np.array([-np.inf, -2, -0.1, -0.0, 0, 1e-45, 0.1, 1, 3, np.inf], np.float32)
CLASSIFIER_OUTPUTS = ("label", "scores")


def rows(rng, dtype=np.float32, count=141):
    """More than one block of rows, with some left over from the groups that walk together."""
    if np.issubdtype(dtype, np.integer):
        return rng.integers(-3, 4, (count, FEATURES)).astype(dtype)
    exact = NUMBERS.astype(dtype)
    near = [np.nextafter(exact, dtype(limit)) for limit in (-9, 9)]
    return rng.choice(
        np.concatenate([exact, exact, *near, [np.nan] * 4]), (count, FEATURES)
    ).astype(dtype)


def columns(prefix, names, records):
    lists = zip(names.split(), zip(*records, strict=True), strict=True)
    return {f"{prefix}_{name}": list(values) for name, values in lists}


def named_trees(rng, prefix, targets_of_leaf, least_weight=-1.0, trees=11):
    """The attributes of the older encoding. `targets_of_leaf` is given the tree's number."""
    nodes, weights = [], []
    for tree in range(trees):
        depths = [0]
        for node, depth in enumerate(depths):
            if depth > 5 or rng.random() < 0.25:
                nodes.append((tree, node, "LEAF", 0, 0.0, 0, 0, 0))
                for target in targets_of_leaf(tree):
                    weights.append((tree, node, int(target), rng.uniform(least_weight, 1) / trees))
                continue
            test = (str(rng.choice(MODES)), int(rng.integers(FEATURES)), float(rng.choice(NUMBERS)))
            nodes.append((tree, node, *test, len(depths), len(depths) + 1, int(rng.integers(2))))
            depths += [depth + 1] * 2
    names = "treeids nodeids modes featureids values truenodeids falsenodeids"
    return columns("nodes", f"{names} missing_value_tracks_true", nodes) | columns(
        prefix, "treeids nodeids ids weights", weights
    )


@pytest.mark.parametrize("aggregate", ["SUM", "AVERAGE", "MIN", "MAX"])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("targets", [1, 4])
def test_regressor(tmp_path, aggregate, dtype, targets):
    rng = np.random.default_rng(1)
    for count in (1, 3, 43):
        trees = named_trees(
            rng, "target", lambda _: rng.permutation(targets)[: rng.integers(1, 4)], trees=count
        )
        # ONNX Runtime drops the base value of a target that no leaf reaches.
        base = rng.random(targets).tolist() if count > 40 else None
        options = {"aggregate_function": aggregate, "base_values": base}
        operands = [rows(rng, dtype)]
        assert_matches_peer(
            *one_node(
                tmp_path,
                ML,
                "TreeEnsembleRegressor",
                operands,
                n_targets=targets,
                **trees,
                **options,
            )
        )


def test_thresholds_in_double_precision(tmp_path):
    rng = np.random.default_rng(2)
    trees = named_trees(rng, "target", lambda _: [0])
    thresholds = np.nextafter(np.array(trees.pop("nodes_values")), 9)
    trees["nodes_values_as_tensor"] = numpy_helper.from_array(thresholds)
    weights = np.array(trees.pop("target_weights"))
    trees["target_weights_as_tensor"] = numpy_helper.from_array(weights)

    def regressor(x):
        return one_node(tmp_path, ML, "TreeEnsembleRegressor", [x], n_targets=1, **trees)

    assert_matches_peer(*regressor(rows(rng, np.float64)))
    # ONNX Runtime takes no FP32 rows here. They must go where the same numbers in FP64 go.
    narrow = rows(rng)
    assert_same_outputs(
        run_model(*regressor(narrow)), run_model(*regressor(narrow.astype(np.float64))), atol=1e-6
    )


@pytest.mark.parametrize("transform", ["NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO"])
@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int64, np.int32])
def test_classifier_of_many_classes(tmp_path, transform, dtype):
    rng = np.random.default_rng(3)
    # No tree scores the last class.
    for targets_of_leaf in (lambda tree: [tree % 3], lambda _: range(3)):
        attributes = named_trees(rng, "class", targets_of_leaf) | {
            "classlabels_strings": ["ant", "", "bee", "never"],
            "base_values": [0.1, -0.1, 0.05, 0.0],
            "post_transform": transform,
        }
        operands = [rows(rng, dtype)]
        assert_matches_peer(
            *one_node(
                tmp_path, ML, "TreeEnsembleClassifier", operands, CLASSIFIER_OUTPUTS, **attributes
            )
        )


@pytest.mark.parametrize(("column", "base"), [(0, {}), (0, {"base_values": [0.05]}), (1, {})])
@pytest.mark.parametrize(
    ("least_weight", "transform"), [(0, "NONE"), (-1, "NONE"), (-1, "LOGISTIC")]
)
def test_classifier_that_scores_one_of_two_classes(tmp_path, column, base, least_weight, transform):
    rng = np.random.default_rng(4)
    attributes = named_trees(rng, "class", lambda _: [column], least_weight) | base
    attributes |= {"classlabels_int64s": [7, -3], "post_transform": transform}
    assert_matches_peer(
        *one_node(
            tmp_path, ML, "TreeEnsembleClassifier", [rows(rng)], CLASSIFIER_OUTPUTS, **attributes
        )
    )


def stump(prefix="target", weights=(0.25, 0.75)):
    return {
        "nodes_treeids": [0, 0, 0],
        "nodes_nodeids": [0, 1, 2],
        "nodes_modes": ["BRANCH_LEQ", "LEAF", "LEAF"],
        "nodes_featureids": [1, 0, 0],
        "nodes_values": [0.0, 0.0, 0.0],
        "nodes_truenodeids": [1, 0, 0],
        "nodes_falsenodeids": [2, 0, 0],
        f"{prefix}_treeids": [0, 0],
        f"{prefix}_nodeids": [1, 2],
        f"{prefix}_ids": [0, 0],
        f"{prefix}_weights": list(weights),
    }


BOTH_SIDES = np.array([[0, -1], [0, 1]], np.float32)


def test_boosted_margins_stay_margins_when_none_is_negative(tmp_path):
    attributes = stump("class") | {"classlabels_int64s": [0, 1], "post_transform": "LOGISTIC"}
    model = one_node(
        tmp_path, ML, "TreeEnsembleClassifier", [BOTH_SIDES], CLASSIFIER_OUTPUTS, **attributes
    )
    scores = 1 / (1 + np.exp(np.outer([0.25, 0.75], [1, -1]), dtype=np.float32))
    assert_same_outputs(run_model(*model), {"label": np.array([1, 1]), "scores": scores})


@pytest.mark.parametrize("weights", [(2**-20, 0.5), (0.3, 0.999), (0.0, 1.0)])
def test_probit_is_the_normal_quantile(tmp_path, weights):
    attributes = stump(weights=weights) | {"n_targets": 1, "post_transform": "PROBIT"}
    outputs = run_model(
        *one_node(tmp_path, ML, "TreeEnsembleRegressor", [BOTH_SIDES], **attributes)
    )
    limits = {0: -np.inf, 1: np.inf}
    exact = [limits.get(p) or NormalDist().inv_cdf(float(np.float32(p))) for p in weights]
    assert_same_outputs(outputs, {"y": np.float32(exact)[:, None]}, rtol=1e-6, atol=1e-7)


def test_branches_may_share_a_child(tmp_path):
    """Written out as a tree, this ladder would have 2^60 leaves."""
    depth = 60
    ladder = [(0, i, "BRANCH_LEQ", 1, 0.0, i + 1, i + 1) for i in range(depth)]
    ladder += [(0, depth, "BRANCH_LEQ", 1, 0.0, 100, 101)]
    ladder += [(0, leaf, "LEAF", 0, 0.0, 0, 0) for leaf in (100, 101)]
    names = "treeids nodeids modes featureids values truenodeids falsenodeids"
    attributes = stump() | columns("nodes", names, ladder) | {"target_nodeids": [100, 101]}
    model = one_node(tmp_path, ML, "TreeEnsembleRegressor", [BOTH_SIDES], n_targets=1, **attributes)
    assert_same_outputs(run_model(*model), {"y": np.float32([[0.25], [0.75]])})


def numbered_trees(rng, dtype, targets):
    """The attributes of opset 5."""
    branches, leaves, members = [], [], []

    def grow(depth):
        if depth > 0 and (depth > 4 or rng.random() < 0.25):
            leaves.append((int(rng.integers(targets)), rng.uniform(-1, 1)))
            return 1, len(leaves) - 1
        index, mode = len(branches), int(rng.choice([0, 1, 2, 3, 4, MEMBER, MEMBER]))
        branches.append(None)
        if mode == MEMBER:
            # The reference takes a 0 for the end of a set.
            members.extend([*rng.choice(NUMBERS[NUMBERS != 0], rng.integers(1, 6)), np.nan])
        test = (mode, int(rng.integers(FEATURES)), rng.choice(NUMBERS), int(rng.integers(2)))
        branches[index] = (*test, *grow(depth + 1), *grow(depth + 1))
        return 0, index

    roots = [grow(0)[1] for _ in range(10)]
    names = "modes featureids splits missing_value_tracks_true"
    attributes = columns(
        "nodes", f"{names} trueleafs truenodeids falseleafs falsenodeids", branches
    )
    attributes |= columns("leaf", "targetids weights", leaves) | {"membership_values": members}
    for name in ("nodes_modes", "nodes_splits", "leaf_weights", "membership_values"):
        array = np.array(attributes[name], np.uint8 if name == "nodes_modes" else dtype)
        attributes[name] = numpy_helper.from_array(array)
    return attributes | {"tree_roots": roots, "n_targets": targets}


@pytest.mark.parametrize("aggregate", [0, 1, 2, 3])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_opset_5_matches_the_reference(tmp_path, aggregate, dtype):
    rng = np.random.default_rng(5)
    # The reference has no answer for the extreme of a target that no leaf reaches.
    options = numbered_trees(rng, dtype, targets=3 if aggregate < 2 else 1)
    options |= {"aggregate_function": aggregate, "ml_opset": 5}
    model, inputs = one_node(tmp_path, ML, "TreeEnsemble", [rows(rng, dtype)], **options)
    (expected,) = ReferenceEvaluator(str(model)).run(None, inputs)
    assert_same_outputs(run_model(model, inputs), {"y": expected}, rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"nodes_truenodeids": [0, 0, 0]}, "cycle"),
        ({"nodes_modes": ["BRANCH_LEQ", "BRANCH_GT", "LEAF"]}, "cycle"),
        ({"nodes_falsenodeids": [9, 0, 0]}, "node 9 of tree 0 does not exist"),
        ({"nodes_nodeids": [0, 1, 1]}, "listed twice"),
        ({"nodes_featureids": [-1, 0, 0]}, "feature -1"),
        ({"nodes_featureids": [2, 0, 0]}, "3 features"),
        ({"nodes_modes": ["BRANCH_ODD", "LEAF", "LEAF"]}, "BRANCH_ODD"),
        ({"nodes_values": [0.0]}, "differ in length"),
        ({"target_ids": [0, 1]}, "target 1"),
        ({"target_treeids": [0, 4]}, "tree 4"),
        ({"base_values": [1.0, 2.0]}, "base values"),
        ({"n_targets": 0}, "0 targets"),
        ({"post_transform": "SQUARE"}, "SQUARE"),
    ],
)
def test_malformed_trees_are_refused(tmp_path, change, cause):
    attributes = stump() | {"n_targets": 1} | change
    model, _ = one_node(tmp_path, ML, "TreeEnsembleRegressor", [BOTH_SIDES], **attributes)
    assert_mentions(stator("inspect", model, status=1).stderr, "'subject'", cause)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"tree_roots": [0, 0]}, "runs into another"),
        ({"tree_roots": [10**6]}, "branch 1000000"),
        ({"membership_values": None}, "no set"),
        ({"aggregate_function": 4}, "aggregate_function"),
    ],
)
def test_malformed_trees_of_opset_5_are_refused(tmp_path, change, cause):
    rng = np.random.default_rng(6)
    attributes = numbered_trees(rng, np.float32, targets=2) | change
    model, _ = one_node(tmp_path, ML, "TreeEnsemble", [rows(rng)], ml_opset=5, **attributes)
    assert_mentions(stator("inspect", model, status=1).stderr, "'subject'", cause)


def test_row_that_is_too_short_fails_its_request(tmp_path):
    model, _ = one_node(
        tmp_path, ML, "TreeEnsembleRegressor", [BOTH_SIDES[0]], n_targets=1, **stump()
    )
    save_arrays(tmp_path / "short.npz", {"x0": BOTH_SIDES[0, :1]})
    result = stator("run", model, "--inputs", tmp_path / "short.npz", status=1)
    assert_mentions(result.stderr, "'x0'", "2 features")
