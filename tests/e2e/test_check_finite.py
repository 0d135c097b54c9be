"""--check-finite."""

import numpy as np
import onnx
import pytest

from loadtest.model_folder import save_arrays
from tests.e2e.binary import stator
from tests.e2e.checks import assert_mentions
from tests.e2e.clients import PROTOCOLS, Client, fetch_json, json_request
from tests.e2e.graphs import scale_by, write_model
from tests.e2e.server import serve

# The sums keep the logarithm a step of its own.
LOG_OF_SUMS = """
logs (float[n] x) => (float[n] y, float[n] sums) <int64 axis = {0}> {
    sums = CumSum(x, axis)
    logs = Log(sums)
    y = CumSum(logs, axis)
}"""


def floats(*elements):
    return {"x": np.array(elements, np.float32)}


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    path = write_model(tmp_path_factory.mktemp("model") / "logs.onnx", LOG_OF_SUMS)
    proto = onnx.load(path)
    for node in proto.graph.node:
        node.name = f"makes_{node.output[0]}"
    onnx.save(proto, path)
    return path


@pytest.fixture(scope="module")
def server(model):
    with serve(model, "--check-finite") as running:
        yield running


def test_the_first_step_with_a_nan_is_named_and_the_next_request_is_served(server):
    error = fetch_json(server, "/v2/models/logs/infer", json_request(floats(1, -3)), status=500)
    assert_mentions(error["error"], "output 'y' has a NaN", "step 1, node 'makes_logs'")
    assert server.scrape().total("stator_requests_total", outcome="error") == 1
    np.testing.assert_allclose(server.infer("logs", floats(1, 1))["y"], [0, np.log(2)], rtol=1e-6)


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_a_nan_that_the_client_sent_is_its_own_fault(server, protocol):
    with Client(server, protocol) as client:
        message = client.refusal("INVALID_ARGUMENT", client.infer, "logs", floats(np.nan))
    assert_mentions(message, "step 0, node 'makes_sums'", "input 'x' came with one")


def test_infinities_and_outputs_that_were_not_asked_for_pass(server):
    assert server.infer("logs", floats(0))["y"] == -np.inf
    request = {**json_request(floats(-1)), "outputs": [{"name": "sums"}]}
    assert fetch_json(server, "/v2/models/logs/infer", request)["outputs"][0]["data"] == [-1]


def test_run_checks_only_when_asked(model, tmp_path):
    save_arrays(tmp_path / "in.npz", floats(1, -3))
    command = ("run", model, "--inputs", tmp_path / "in.npz")
    assert "nan" in stator(*command).stdout
    assert_mentions(stator(*command, "--check-finite", status=1).stderr, "'makes_logs'")


@pytest.mark.usefixtures("simulated_gpu")
def test_a_gpu_finds_the_nan_but_not_the_step(tmp_path):
    model = write_model(tmp_path / "scale.onnx", scale_by(0))
    save_arrays(tmp_path / "in.npz", floats(np.inf))
    command = ("run", model, "--inputs", tmp_path / "in.npz", "--check-finite", "--device", "cuda")
    assert_mentions(stator(*command, status=1).stderr, "output 'y' has a NaN", "--device cpu")
