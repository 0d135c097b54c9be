"""Real exports give eager PyTorch's answers."""

import numpy as np
import pytest

from loadtest.peer import OnnxRuntime
from tests.e2e.binary import run_model
from tests.e2e.checks import assert_same_outputs
from tests.e2e.paths import FIXTURE_ROOT, FIXTURES
from tests.e2e.samples import fixture_cases
from tests.e2e.server import serve


@pytest.mark.parametrize("name", FIXTURES)
def test_run_matches_pytorch(name, exporter):
    cases = fixture_cases(name)
    assert len(cases) == 3
    for inputs, expected in cases:
        assert_same_outputs(run_model(FIXTURES[name].model(exporter), inputs), expected)


@pytest.mark.parametrize("name", FIXTURES)
def test_one_worker_keeps_nothing_from_earlier_shapes(name, exporter):
    cases = fixture_cases(name)
    with serve(FIXTURES[name].model(exporter), "--workers", 1) as server:
        # Every size follows every size, itself included.
        for index in (0, 0, 1, 1, 2, 2, 0, 2, 1, 0):
            inputs, expected = cases[index]
            assert_same_outputs(server.infer(exporter, inputs), expected)


@pytest.mark.parametrize("name", ["lstm", "gru"])
@pytest.mark.parametrize("length", [1, 40])
def test_recurrent_layers_take_any_length(name, length):
    """The cases have one length, since the default exporter fixes it. The legacy one does not."""
    model = FIXTURES[name].model("legacy")
    ids = np.random.default_rng(0).integers(1, 19, (3, length))
    inputs = {"ids": ids, "mask": np.ones_like(ids)}
    assert_same_outputs(run_model(model, inputs), OnnxRuntime(model).run(inputs))


def test_fixtures_stay_small():
    assert sum(file.stat().st_size for file in FIXTURE_ROOT.rglob("*") if file.is_file()) < 5 << 20
