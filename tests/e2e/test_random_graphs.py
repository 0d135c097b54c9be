"""Seeded graphs give ONNX Runtime's answers, with fusion and without."""

import os

import pytest

from loadtest.model_folder import load_arrays, save_arrays
from tests.e2e.binary import stator
from tests.e2e.checks import assert_same_outputs
from tests.e2e.nodes import peer_outputs, plain_session
from tests.e2e.random_graphs import RandomGraph

# Raise it for a longer search.
GRAPHS = int(os.environ.get("STATOR_RANDOM_GRAPHS", "150"))
STEPS = 14
REQUESTS_PER_GRAPH = 2
TOLERANCES = {"rtol": 1e-4, "atol": 2e-5}


@pytest.mark.parametrize("seed", range(GRAPHS))
def test_random_graph(tmp_path, seed):
    graph = RandomGraph(seed, STEPS)
    model = graph.save(tmp_path / "graph.onnx")
    peer = plain_session(model)

    def run(*flags):
        stator(
            "run", model, "--inputs", tmp_path / "in.npz", "--outputs", tmp_path / "out.npz", *flags
        )
        return load_arrays(tmp_path / "out.npz")

    for _ in range(REQUESTS_PER_GRAPH):
        inputs = graph.request()
        save_arrays(tmp_path / "in.npz", inputs)
        expected, fused, unfused = peer_outputs(peer, inputs), run(), run("--no-fuse")
        assert_same_outputs(unfused, expected, **TOLERANCES)
        assert_same_outputs(fused, expected, **TOLERANCES)
        assert_same_outputs(fused, unfused, **TOLERANCES)
