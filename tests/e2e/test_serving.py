"""What `stator serve` loads, under which names, and where it listens."""

import numpy as np
import pytest

from tests.e2e.binary import stator
from tests.e2e.checks import assert_mentions
from tests.e2e.graphs import scale_by, write_model
from tests.e2e.paths import DIGITS_MODEL
from tests.e2e.server import FREE_PORTS, serve


def factor(server, model):
    return server.infer(model, {"x": np.ones(1, np.float32)})["y"].item()


@pytest.mark.parametrize("path", ["triple.onnx", "triple/model.onnx", "triple/1/model.onnx"])
def test_name_of_a_single_file(tmp_path, path):
    with serve(write_model(tmp_path / path, scale_by(3))) as server:
        assert factor(server, "triple") == 3


def test_highest_version_is_served_and_stray_files_are_ignored(tmp_path):
    for version in (2, 10):
        write_model(tmp_path / f"scale/{version}/model.onnx", scale_by(version))
    write_model(tmp_path / "scale/backup/model.onnx", scale_by(-1))
    (tmp_path / "README.md").write_text("notes")
    (tmp_path / "scale/labels.txt").write_text("notes")
    (tmp_path / ".git").mkdir()
    with serve("--model-repository", tmp_path) as server:
        assert factor(server, "scale") == 10
        assert server.client.is_model_ready("scale", "10")


def test_repository_with_bad_models_is_refused_naming_each(tmp_path):
    write_model(tmp_path / "good/1/model.onnx", scale_by(2))
    write_model(tmp_path / "strange/1/model.onnx", scale_by(2).replace("Mul", "Frobnicate"))
    halved = write_model(tmp_path / "halved/1/model.onnx", scale_by(2))
    halved.write_bytes(halved.read_bytes()[:40])
    result = stator("serve", "--model-repository", tmp_path, *FREE_PORTS, status=1)
    assert_mentions(result.stderr, "strange", "Frobnicate", "halved")


def test_missing_repository(tmp_path):
    result = stator("serve", "--model-repository", tmp_path / "absent", *FREE_PORTS, status=1)
    assert_mentions(result.stderr, "absent")


def test_listens_on_loopback_by_default(server):
    assert server.grpc_address.startswith("127.0.0.1:")
    assert server.metrics_address.startswith("127.0.0.1:")


@pytest.mark.parametrize("taken", ["grpc", "metrics"])
def test_port_of_another_server_is_not_shared(server, taken):
    port = getattr(server, f"{taken}_address").rpartition(":")[2]
    other = "metrics" if taken == "grpc" else "grpc"
    result = stator("serve", DIGITS_MODEL, f"--{taken}-port", port, f"--{other}-port", 0, status=1)
    assert_mentions(result.stderr, port)
