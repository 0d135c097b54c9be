"""The profiles that a model keeps of its slowest requests, and the series of single steps."""

import json
import queue
import time

import numpy as np
import onnx
import pytest

from tests.e2e.binary import TIMEOUT_SECONDS, inspect_model
from tests.e2e.clients import PROTOCOLS, Client, fetch, fetch_json, json_request
from tests.e2e.graphs import scale_by, write_model
from tests.e2e.paths import DIGITS_MODEL, FIXTURES
from tests.e2e.samples import fixture_case, held_out_digits
from tests.e2e.server import serve, triton_inputs

TRACEPARENT = "00-0123456789abcdef0123456789abcdef-0123456789abcdef-01"
DIGITS = "/v2/models/digits"


def spans(trace, category):
    return [event for event in trace["traceEvents"] if event.get("cat") == category]


def kept(server):
    return [
        event["args"] for event in spans(fetch_json(server, f"{DIGITS}/slow-requests"), "request")
    ]


def nanos(microseconds):
    return round(microseconds * 1000)


@pytest.fixture(scope="module")
def server():
    """Has room for every request that these tests send."""
    with serve(DIGITS_MODEL, "--slow-requests", 64) as running:
        assert kept(running) == []  # Not the warm-up.
        yield running


def test_a_trace_has_the_requests_own_profile_and_its_spans_nest():
    model = FIXTURES["bert"].model("dynamo")
    with serve(model) as server:
        name = server.client.get_model_repository_index().models[0].name
        profiles = {}
        for case in ("b3x35", "b1x1", "b1x16"):
            inputs = triton_inputs(fixture_case("bert", case)[0])
            result = server.client.infer(
                name, inputs, request_id=case, parameters={"profile": True}
            )
            profiles[case] = json.loads(result.get_response().parameters["profile"].string_param)
        trace = fetch_json(server, f"/v2/models/{name}/slow-requests")
    requests = spans(trace, "request")
    assert sorted(request["args"]["id"] for request in requests) == sorted(profiles)
    assert requests == sorted(requests, key=lambda request: -request["dur"])
    for request in requests:
        case = request["args"]["id"]
        phases, steps = (
            [event for event in spans(trace, category) if event["tid"] == request["tid"]]
            for category in ("phase", "step")
        )
        assert request["args"]["phases"] == profiles[case]["phases"]
        assert {i["name"]: tuple(i["shape"]) for i in request["args"]["inputs"]} == {
            name: array.shape for name, array in fixture_case("bert", case)[0].items()
        }
        assert [
            (s["args"]["node"], s["name"], s["args"]["input_shapes"], nanos(s["dur"]))
            for s in steps
        ] == [(s["name"], s["op"], s["input_shapes"], s["ns"]) for s in profiles[case]["steps"]]
        assert [phase["name"] for phase in phases] == ["queue", "bind", "compute", "output"]
        for whole, parts in ((request, phases), (phases[2], steps)):
            at = nanos(whole["ts"])
            for part in parts:
                assert (part["ph"], nanos(part["ts"])) == ("X", at)
                at += nanos(part["dur"])
            assert at == nanos(whole["ts"]) + nanos(whole["dur"])


@pytest.mark.parametrize("protocol", PROTOCOLS)
@pytest.mark.parametrize(("sent", "expected"), [(TRACEPARENT, TRACEPARENT), ("00-nonsense", "")])
def test_the_traceparent_is_kept(server, protocol, sent, expected):
    name = f"{protocol} {sent}"
    started = time.time()
    with Client(server, protocol) as client:
        headers = {"traceparent": sent}
        client.infer("digits", held_out_digits(2)[0], request_id=name, headers=headers)
    (request,) = (request for request in kept(server) if request["id"] == name)
    assert (request["traceparent"], request["outcome"]) == (expected, "ok")
    assert started - 1 < request["received_unix_ms"] / 1000 < time.time() + 1


def test_each_request_of_a_stream_has_its_traceparent(server):
    errors = queue.SimpleQueue()
    with Client(server, "grpc") as client:
        headers = {"traceparent": TRACEPARENT}
        client.triton.start_stream(lambda result, error: errors.put(error), headers=headers)
        for _ in range(2):
            inputs = client.inputs(held_out_digits(1)[0])
            client.triton.async_stream_infer("digits", inputs, request_id="streamed")
            assert errors.get(timeout=TIMEOUT_SECONDS) is None
    assert [r["traceparent"] for r in kept(server) if r["id"] == "streamed"] == [TRACEPARENT] * 2


def test_an_id_is_cut_short_and_tensor_data_is_not_kept(server):
    body = json_request({"pixels": np.full((1, 64), 0.8125, np.float32)})
    fetch_json(server, f"{DIGITS}/infer", {**body, "id": '"' + "é" * 1000})
    # The cut falls inside a character.
    assert '"' + "é" * 63 + "\ufffd" in [request["id"] for request in kept(server)]
    for route in ("slow-requests", "activity"):
        assert b"0.8125" not in fetch(server, f"{DIGITS}/{route}").body


def test_one_request_by_its_serial(server):
    server.infer("digits", held_out_digits(1)[0], request_id="one")
    activity = fetch_json(server, f"{DIGITS}/versions/1/activity")
    (serial,) = (r["serial"] for r in activity["slow_requests"] if r["id"] == "one")
    trace = fetch_json(server, f"{DIGITS}/versions/1/slow-requests/{serial}")
    assert [request["args"]["id"] for request in spans(trace, "request")] == ["one"]
    for path, cause in (
        (f"{DIGITS}/slow-requests/999", "does not hold"),
        (f"{DIGITS}/slow-requests/{serial}/more", "no route"),
        (f"{DIGITS}/versions/2/slow-requests", "no version"),
        ("/v2/models/absent/activity", "unknown model"),
    ):
        assert cause in fetch_json(server, path, status=404)["error"]


def test_activity_agrees_with_the_metrics(server):
    server.infer("digits", held_out_digits(1)[0])
    activity, metrics = fetch_json(server, f"{DIGITS}/activity"), server.scrape()
    assert activity["requests"]["ok"] == metrics.total("stator_requests_total", outcome="ok")
    buckets = metrics.samples("stator_request_duration_seconds_bucket", phase="total")
    assert np.cumsum(activity["latency"]["counts"]).tolist() == [b.value for b in buckets]
    seconds = {s.labels["op"]: s.value for s in metrics.samples("stator_op_seconds_total")}
    assert {op["op"]: op["ns"] / 1e9 for op in activity["ops"]} == pytest.approx(seconds)


@pytest.mark.parametrize("capacity", [0, 2])
def test_the_number_kept_is_bounded_and_old_requests_give_way(capacity):
    with serve(DIGITS_MODEL, "--slow-requests", capacity, "--slow-window-secs", 0.001) as server:
        for name, rows in (("a", 300), ("b", 300), ("c", 1), ("d", 1)):
            server.infer("digits", held_out_digits(rows)[0], request_id=name)
            time.sleep(0.002)
        assert sorted(request["id"] for request in kept(server)) == ["c", "d"][:capacity]


@pytest.mark.usefixtures("simulated_gpu")
def test_on_a_gpu_only_a_timed_run_has_steps():
    with serve(DIGITS_MODEL, "--device", "cuda", "--gpu-profile-period", 0) as server:
        inputs = held_out_digits(1)[0]
        server.infer("digits", inputs, request_id="timed", parameters={"profile": True})
        server.infer("digits", inputs, request_id="untimed")
        trace = fetch_json(server, f"{DIGITS}/slow-requests")
    ids = {request["tid"]: request["args"]["id"] for request in spans(trace, "request")}
    assert sorted(ids.values()) == ["timed", "untimed"]
    assert {ids[step["tid"]] for step in spans(trace, "step")} == {"timed"}


def test_node_series_are_absent_unless_asked_for(server):
    assert "stator_node" not in server.metrics_page()


def test_node_series_add_up_to_those_of_operators():
    with serve(DIGITS_MODEL, "--node-metrics", 100) as server:
        server.infer("digits", held_out_digits(3)[0])
        metrics = server.scrape()
    calls = metrics.samples("stator_node_calls_total")
    steps = inspect_model(DIGITS_MODEL)["steps"]
    assert {int(s.labels["step"]): (s.labels["node"], s.labels["op"], s.value) for s in calls} == {
        i: (step["name"], step["op"], 1) for i, step in enumerate(steps)
    }
    for op in metrics.samples("stator_op_seconds_total"):
        assert metrics.total("stator_node_seconds_total", **op.labels) == pytest.approx(op.value)


def test_only_the_costliest_nodes_have_series():
    with serve(DIGITS_MODEL, "--node-metrics", 2) as server:
        server.infer("digits", held_out_digits(3)[0])
        series = server.scrape().samples("stator_node_seconds_total")
        steps = spans(fetch_json(server, f"{DIGITS}/slow-requests"), "step")
    costliest = sorted(steps, key=lambda step: -step["dur"])[:2]
    assert {int(s.labels["step"]) for s in series} == {step["args"]["step"] for step in costliest}


def test_a_node_name_that_is_not_utf8(tmp_path):
    path = write_model(tmp_path / "scale.onnx", scale_by(2))
    model = onnx.load(path)
    model.graph.node[0].name = 'a"\n??'
    path.write_bytes(model.SerializeToString().replace(b"??", b"\xff\xfe"))
    with serve(path, "--node-metrics", 1) as server:
        server.infer("scale", {"x": np.ones(1, np.float32)})
        (series,) = server.scrape().samples("stator_node_calls_total")
        (step,) = spans(fetch_json(server, "/v2/models/scale/slow-requests"), "step")
    assert series.labels["node"] == r"a\"\n\xff\xfe"
    assert step["args"]["node"] == 'a"\n\ufffd\ufffd'
