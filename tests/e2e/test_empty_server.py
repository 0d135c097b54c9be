"""The floor that `./dev bench` holds serving against."""

import tritonclient.grpc as triton

from loadtest.model_folder import load_arrays
from loadtest.serving import run_load, serve_empty
from tests.e2e.paths import FIXTURES
from tests.e2e.server import infer


def test_answers_every_request_with_nothing():
    mlp = FIXTURES["mlp"]
    with serve_empty() as server:
        flags = "--inputs", mlp.inputs("b1"), "--clients", 64, "--seconds", 30
        assert run_load(server, "any", *flags, "--requests", 2000)["ok"] == 2000
        assert server.cpu_seconds() > 0
        with triton.InferenceServerClient(server.address) as client:
            assert infer(client, "any", load_arrays(mlp.inputs("b1"))) == {}
