"""Requests with known answers."""

from loadtest.model_folder import load_arrays
from tests.e2e.paths import DEPLOY, FIXTURES


def fixture_case(name, case):
    """The inputs of a fixture's case, and eager PyTorch's outputs."""
    fixture = FIXTURES[name]
    return load_arrays(fixture.inputs(case)), load_arrays(fixture.expected(case))


def fixture_cases(name):
    return [fixture_case(name, case) for case in FIXTURES[name].cases()]


def held_out_digits(count=None):
    """Inputs for `digits` that it was not trained on, and their true labels."""
    data = load_arrays(DEPLOY / "held_out_digits.npz")
    return {"pixels": data["pixels"][:count]}, data["label"][:count]
