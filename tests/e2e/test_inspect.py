"""What `stator inspect` reports, and through it that load fuses and folds."""

from collections import Counter

import onnx
import pytest

from tests.e2e.binary import inspect_model, stator
from tests.e2e.checks import assert_mentions
from tests.e2e.graphs import write_model
from tests.e2e.paths import DIGITS_MODEL, FIXTURES

BERT_LAYERS = 2


def step_counts(name, exporter):
    return Counter(step["op"] for step in inspect_model(FIXTURES[name].model(exporter))["steps"])


def signature(tensors):
    return [(tensor["name"], tensor["datatype"], tensor["shape"]) for tensor in tensors]


def test_signature():
    report = inspect_model(DIGITS_MODEL)
    assert signature(report["inputs"]) == [("pixels", "FP32", [-1, 64])]
    assert signature(report["outputs"]) == [
        ("label", "INT64", [-1]),
        ("probabilities", "FP32", [-1, 10]),
    ]


def test_text_form_shows_the_signature_and_steps():
    steps = [step["op"] for step in inspect_model(DIGITS_MODEL)["steps"]]
    assert_mentions(stator("inspect", DIGITS_MODEL).stdout, "pixels", "probabilities", *steps)


def test_weights_are_counted_once():
    initializers = onnx.load(DIGITS_MODEL).graph.initializer
    stored = sum(len(tensor.raw_data) for tensor in initializers)
    report = inspect_model(DIGITS_MODEL)
    # Packing may pad a matrix, but keeping the original too would double it.
    assert stored <= report["weight_bytes"] < 2 * stored
    assert report["arena_bytes"] > 0


def test_bert_has_fused_attention_and_no_shape_arithmetic(exporter):
    steps = step_counts("bert", exporter)
    assert steps["Attention"] == BERT_LAYERS
    assert steps["LayerNorm"] == 2 * BERT_LAYERS + 1
    assert not steps.keys() & {"Softmax", "Transpose", "Shape", "Reshape", "Unsqueeze", "Constant"}


@pytest.mark.parametrize("name", ["resnet", "mobilenet"])
def test_convolutions_absorb_normalisation_and_activation(name, exporter):
    nodes = onnx.load(FIXTURES[name].model(exporter)).graph.node
    steps = step_counts(name, exporter)
    assert not steps.keys() & {"BatchNormalization", "Relu"}
    # Lowered to elementwise steps they would go by another name, so count steps as well.
    unfused = sum(node.op_type in {"Conv", "Relu", "HardSwish", "Add", "Gemm"} for node in nodes)
    assert 0 < steps.total() < unfused


def test_mlp_is_one_step_a_layer(exporter):
    assert step_counts("mlp", exporter).total() == 3


@pytest.mark.parametrize(("axis", "independent"), [(1, True), (0, False)])
def test_rows_are_independent_unless_an_operator_mixes_them(tmp_path, axis, independent):
    graph = f"g (float[n, 4] x) => (float[n, 4] y) {{ y = Softmax<axis = {axis}>(x) }}"
    model = write_model(tmp_path / "softmax.onnx", graph)
    assert inspect_model(model)["rows_independent"] is independent
