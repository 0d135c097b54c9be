"""A model that cannot be served is refused with its causes, and never crashes the process."""

import random
import shutil

import onnx
import pytest

from tests.e2e.binary import attempt, stator
from tests.e2e.checks import assert_mentions
from tests.e2e.graphs import write_model
from tests.e2e.paths import DIGITS_MODEL, FIXTURES
from tests.e2e.server import FREE_PORTS

MUTANTS_PER_FILE = 20

THREE_UNKNOWN_OPERATORS = """
g (float[n] x) => (float[n] y) {
    a = Frobnicate(x)
    b = Relu(a)
    c = com.example.Twiddle(b)
    y = Quux(c)
}"""

UNKNOWN_OPERATORS_IN_BRANCHES = """
g (bool flag, float[n] x) => (float[n] y) {
    y = If(flag) <
        then_branch = yes () => (float[n] a) { a = Frobnicate(x) },
        else_branch = no () => (float[n] b) { b = Quux(x) }
    >
}"""


def test_missing_file(tmp_path):
    assert_mentions(stator("inspect", tmp_path / "absent.onnx", status=1).stderr, "absent.onnx")


@pytest.mark.parametrize("kept", [0, 0.001, 0.5, 0.999])
def test_truncated_file(tmp_path, kept):
    whole = DIGITS_MODEL.read_bytes()
    (tmp_path / "cut.onnx").write_bytes(whole[: int(kept * len(whole))])
    assert_mentions(stator("inspect", tmp_path / "cut.onnx", status=1).stderr, "cut")


@pytest.mark.parametrize("command", [("inspect",), ("bench",), ("serve", *FREE_PORTS)], ids=min)
def test_every_unsupported_operator_is_named_at_once(tmp_path, command):
    model = write_model(tmp_path / "odd.onnx", THREE_UNKNOWN_OPERATORS)
    message = stator(*command, model, status=1).stderr
    assert_mentions(message, "Frobnicate", "Twiddle", "Quux")
    assert "Relu" not in message


def test_unsupported_operators_are_found_in_subgraphs(tmp_path):
    model = write_model(tmp_path / "odd.onnx", UNKNOWN_OPERATORS_IN_BRANCHES)
    assert_mentions(stator("inspect", model, status=1).stderr, "Frobnicate", "Quux")


def test_causes_of_different_kinds_share_the_message(tmp_path):
    model = onnx.load(DIGITS_MODEL)
    model.graph.node[-1].op_type = "Frobnicate"
    short_weight = model.graph.initializer[0]
    short_weight.raw_data = short_weight.raw_data[:-4]
    onnx.save(model, tmp_path / "odd.onnx")
    message = stator("inspect", tmp_path / "odd.onnx", status=1).stderr
    assert_mentions(message, "Frobnicate", short_weight.name)


@pytest.mark.parametrize(
    "nodes",
    ["y = Add(x, nowhere)", "nowhere = Relu(y) y = Add(x, nowhere)"],
    ids=["undefined", "cycle"],
)
def test_value_without_a_source(tmp_path, nodes):
    model = write_model(tmp_path / "odd.onnx", f"g (float[n] x) => (float[n] y) {{ {nodes} }}")
    assert_mentions(stator("inspect", model, status=1).stderr, "odd")


def test_attribute_of_the_wrong_type_in_any_cast(tmp_path):
    """The passes go on after a node is refused, and must cope with its untyped output."""
    model = onnx.load(FIXTURES["bert"].model("legacy"))
    casts = [node for node in model.graph.node if node.op_type == "Cast"]
    assert casts
    for cast in casts:
        cast.attribute[0].type = onnx.AttributeProto.STRING
        onnx.save(model, tmp_path / "odd.onnx")
        assert_mentions(stator("inspect", tmp_path / "odd.onnx", status=1).stderr, cast.name)
        cast.attribute[0].type = onnx.AttributeProto.INT


def structural_offsets(content):
    """Offsets of all bytes but those of weights, where a change would only alter a number."""
    offsets = set(range(len(content)))
    for tensor in onnx.load_from_string(content).graph.initializer:
        if tensor.data_type == onnx.TensorProto.FLOAT:
            start = content.index(tensor.raw_data)
            offsets.difference_update(range(start, start + len(tensor.raw_data)))
    return sorted(offsets)


@pytest.mark.parametrize("name", FIXTURES)
def test_mutated_file_is_run_or_refused(tmp_path, name, exporter):
    fixture = FIXTURES[name]
    model = shutil.copytree(fixture.model(exporter).parent, tmp_path / "mutant") / "model.onnx"
    original = model.read_bytes()
    offsets = structural_offsets(original)
    # Small bytes are mostly enumerations, dimensions and axes. Changing one often leaves a file
    # that parses, and so reaches the passes and kernels.
    small_offsets = [offset for offset in offsets if original[offset] < 8]
    rng = random.Random(f"{name} {exporter}")
    for _ in range(MUTANTS_PER_FILE):
        offset = rng.choice(rng.choice((offsets, small_offsets)))
        mutant = bytearray(original)
        mutant[offset] ^= rng.choice((1, 2, 3, 4, 0x40, 0x7F, 0xFF))
        model.write_bytes(mutant)
        result = attempt("inspect", model)
        if result.returncode == 0:
            result = attempt("run", model, "--inputs", fixture.inputs(fixture.cases()[-1]))
        context = f"{result.args[1]} with byte {offset} set to {mutant[offset]}: {result.stderr}"
        assert result.returncode in (0, 1), context
        assert result.returncode == 0 or result.stderr, context
