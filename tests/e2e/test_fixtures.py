"""Real exports give eager PyTorch's answers."""

import pytest

from tests.e2e.binary import run_model
from tests.e2e.checks import assert_same_outputs
from tests.e2e.paths import FIXTURES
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
