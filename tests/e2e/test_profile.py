"""The `profile` request parameter."""

import json

import pytest

from tests.e2e.binary import inspect_model
from tests.e2e.checks import assert_same_outputs
from tests.e2e.paths import FIXTURES
from tests.e2e.samples import fixture_case
from tests.e2e.server import output_arrays, triton_inputs


def profiled(server, model, inputs):
    result = server.client.infer(model, triton_inputs(inputs), parameters={"profile": True})
    profile = json.loads(result.get_response().parameters["profile"].string_param)
    return profile, output_arrays(result)


def test_profile_lists_every_step_and_leaves_the_answer_alone(server, exporter):
    inputs, expected = fixture_case("bert", "b3x35")
    profile, outputs = profiled(server, f"bert_{exporter}", inputs)
    steps = inspect_model(FIXTURES["bert"].model(exporter))["steps"]
    assert [(s["name"], s["op"]) for s in profile["steps"]] == [(s["name"], s["op"]) for s in steps]
    assert_same_outputs(outputs, expected)


def test_times_nest(server):
    profile, _ = profiled(server, "bert_legacy", fixture_case("bert", "b3x35")[0])
    phases = profile["phases"]
    parts = [phases[f"{phase}_ns"] for phase in ("queue", "bind", "compute", "output")]
    step_times = [step["ns"] for step in profile["steps"]]
    assert min(parts + step_times) >= 0
    assert 0 < sum(step_times) <= phases["compute_ns"]
    assert sum(parts) <= phases["total_ns"]


def test_shapes_are_those_of_this_request(server):
    for batch in (33, 1, 6):
        profile, _ = profiled(server, "mlp_legacy", fixture_case("mlp", f"b{batch}")[0])
        first_inputs = [step["input_shapes"][0] for step in profile["steps"]]
        assert first_inputs == [[batch, 23], [batch, 70], [batch, 35]]


@pytest.mark.parametrize("parameters", [None, {"profile": False}])
def test_profile_comes_only_on_request(server, parameters):
    inputs, _ = fixture_case("mlp", "b1")
    profiled(server, "mlp_legacy", inputs)
    result = server.client.infer("mlp_legacy", triton_inputs(inputs), parameters=parameters)
    assert "profile" not in result.get_response().parameters
