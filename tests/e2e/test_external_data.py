"""Weights in a file beside the model."""

import onnx
import pytest

from tests.e2e.binary import run_model, stator
from tests.e2e.checks import assert_mentions, assert_same_outputs
from tests.e2e.paths import FIXTURES
from tests.e2e.samples import fixture_case
from tests.e2e.server import serve

INPUTS, EXPECTED = fixture_case("mlp", "b6")


@pytest.fixture
def model(tmp_path):
    """The MLP with all its weights in weights.bin."""
    path = tmp_path / "folder" / "mlp.onnx"
    path.parent.mkdir()
    source = onnx.load(FIXTURES["mlp"].model("legacy"))
    onnx.save(source, path, save_as_external_data=True, location="weights.bin", size_threshold=0)
    return path


@pytest.fixture
def weights(model):
    return model.with_name("weights.bin")


def set_everywhere(model, key, value):
    proto = onnx.load(model, load_external_data=False)
    for tensor in proto.graph.initializer:
        (entry,) = (entry for entry in tensor.external_data if entry.key == key)
        entry.value = str(value)
    model.write_bytes(proto.SerializeToString())


def test_weights_beside_the_model(model):
    assert_same_outputs(run_model(model, INPUTS), EXPECTED)


def test_links_as_in_a_hub_cache(tmp_path, model, weights):
    blobs = tmp_path / "blobs"
    blobs.mkdir()
    for index, file in enumerate((model, weights)):
        file.rename(blobs / str(index))
        file.symlink_to(f"../blobs/{index}")
    assert_same_outputs(run_model(model, INPUTS), EXPECTED)


def test_missing_weights(model, weights):
    weights.unlink()
    assert_mentions(stator("inspect", model, status=1).stderr, "weights.bin")


def test_truncated_weights(model, weights):
    weights.write_bytes(weights.read_bytes()[:-1])
    assert_mentions(stator("inspect", model, status=1).stderr, "weights.bin")


@pytest.mark.parametrize("absolute", [False, True])
def test_weights_outside_the_folder_are_refused(tmp_path, model, weights, absolute):
    outside = weights.rename(tmp_path / "outside.bin")
    set_everywhere(model, "location", outside if absolute else "../outside.bin")
    assert_mentions(stator("inspect", model, status=1).stderr, "outside.bin")


@pytest.mark.parametrize("key", ["offset", "length"])
@pytest.mark.parametrize("value", [-8, 2**63 - 1, 2**64 - 4, "many"])
def test_impossible_extent(model, key, value):
    set_everywhere(model, key, value)
    assert_mentions(stator("inspect", model, status=1).stderr, "0.weight")


def test_overwriting_the_files_does_not_change_a_loaded_model(model, weights):
    with serve(model) as server:
        weights.write_bytes(b"")
        model.write_bytes(b"")
        assert_same_outputs(server.infer("mlp", INPUTS), EXPECTED)
