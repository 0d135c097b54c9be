"""The Prometheus page, after a known sequence of requests."""

import os
import time
from collections import Counter

import numpy as np
import pytest
from prometheus_client import ProcessCollector
from tritonclient.utils import InferenceServerException

from tests.e2e.binary import inspect_model, stator
from tests.e2e.paths import DIGITS_MODEL, EXAMPLE_REPOSITORY
from tests.e2e.samples import held_out_digits
from tests.e2e.server import serve, wait_until

OUTCOMES = ("ok", "invalid", "rejected", "deadline", "cancelled", "error")
BATCHES = (1, 2, 5, 40)
DIGITS = {"model": "digits", "version": "1"}
DURATION = "stator_request_duration_seconds"
CLIENT_STRING = "chosen-by-the-client"


def outcomes(metrics, model):
    samples = metrics.samples("stator_requests_total", model=model, version="1")
    return {sample.labels["outcome"]: sample.value for sample in samples}


@pytest.fixture(scope="module")
def server():
    """Has answered one request for each of BATCHES, and refused two."""
    with serve("--model-repository", EXAMPLE_REPOSITORY, "--workers", 2) as running:
        for batch in BATCHES:
            running.infer("digits", held_out_digits(batch)[0], request_id=CLIENT_STRING)
        for model in ("digits", CLIENT_STRING):
            with pytest.raises(InferenceServerException):
                running.infer(model, {CLIENT_STRING: np.zeros((1, 64), np.float32)})
        wait_until(
            lambda: sum(outcomes(running.scrape(), "digits").values()) > len(BATCHES),
            "the last request to be counted",
        )
        yield running


@pytest.fixture(scope="module")
def metrics(server):
    return server.scrape()


def test_types(metrics):
    expected = {
        "stator_requests": "counter",
        DURATION: "histogram",
        "stator_op_seconds": "counter",
        "stator_op_calls": "counter",
        "stator_batch_rows": "histogram",
        "stator_queue_depth": "gauge",
        "stator_arena_bytes": "gauge",
        "stator_weight_bytes": "gauge",
    }
    assert {name: metrics.types.get(name) for name in expected} == expected


def test_each_request_has_one_outcome(metrics):
    expected = {**dict.fromkeys(OUTCOMES, 0), "ok": len(BATCHES), "invalid": 1}
    assert outcomes(metrics, "digits") == expected


def test_series_start_at_zero_and_leave_out_the_warm_up(metrics):
    assert outcomes(metrics, "deep_wide") == dict.fromkeys(OUTCOMES, 0)
    assert metrics.total("stator_op_calls_total", model="deep_wide") == 0


@pytest.mark.parametrize("phase", ["queue", "bind", "compute", "output"])
def test_each_phase_is_timed(metrics, phase):
    assert metrics.total(f"{DURATION}_count", phase=phase, **DIGITS) == len(BATCHES)
    part, whole = (metrics.total(f"{DURATION}_sum", phase=p, **DIGITS) for p in (phase, "total"))
    assert 0 < part < whole


def test_duration_buckets_start_at_ten_microseconds_and_accumulate(metrics):
    buckets = metrics.samples(f"{DURATION}_bucket", phase="compute", **DIGITS)
    counts = [bucket.value for bucket in buckets]
    assert float(buckets[0].labels["le"]) == pytest.approx(10e-6)
    assert counts == sorted(counts)
    assert counts[-1] == len(BATCHES)


def test_every_step_of_every_request_is_counted(metrics):
    steps = Counter(step["op"] for step in inspect_model(DIGITS_MODEL)["steps"])
    calls = {s.labels["op"]: s.value for s in metrics.samples("stator_op_calls_total", **DIGITS)}
    assert calls == {op: count * len(BATCHES) for op, count in steps.items()}
    for op in steps:
        assert metrics.total("stator_op_seconds_total", op=op, **DIGITS) > 0


def test_batch_rows(metrics):
    assert metrics.total("stator_batch_rows_count", **DIGITS) == len(BATCHES)
    assert metrics.total("stator_batch_rows_sum", **DIGITS) == sum(BATCHES)


def test_gauges(metrics):
    weight_bytes = inspect_model(DIGITS_MODEL)["weight_bytes"]
    assert metrics.total("stator_weight_bytes", **DIGITS) == weight_bytes
    assert metrics.total("stator_arena_bytes", **DIGITS) > 0
    assert metrics.total("stator_queue_depth", **DIGITS) == 0


def test_tritons_series_agree_with_ours(metrics):
    def total(name, **labels):
        # The parser adds the suffix that Triton's counters lack.
        return metrics.total(f"nv_inference_{name}_total", **labels, **DIGITS)

    assert total("request_success") == total("exec_count") == len(BATCHES)
    assert total("count") == sum(BATCHES)
    assert total("request_failure") == total("request_failure", reason="OTHER") == 1
    assert metrics.total("nv_inference_pending_request_count", **DIGITS) == 0
    assert metrics.total("nv_model_load_duration_secs", **DIGITS) > 0
    for theirs, ours in {
        "request": "total",
        "queue": "queue",
        "compute_input": "bind",
        "compute_infer": "compute",
        "compute_output": "output",
    }.items():
        seconds = metrics.total(f"{DURATION}_sum", phase=ours, **DIGITS)
        assert total(f"{theirs}_duration_us") == pytest.approx(seconds * 1e6, abs=1)


def test_no_client_string_becomes_a_label(server):
    assert CLIENT_STRING not in server.metrics_page()


def test_process_series_agree_with_the_python_clients(server):
    def theirs():
        families = ProcessCollector(pid=lambda: server.process.pid, registry=None).collect()
        return {sample.name: sample.value for family in families for sample in family.samples}

    before, ours, after = theirs(), server.scrape(), theirs()
    # The kernel reports user and system time in ticks, and the time of boot in whole seconds. A
    # scrape has a socket and buffers of its own.
    for name, slack in {
        "process_cpu_seconds_total": 2 / os.sysconf("SC_CLK_TCK"),
        "process_resident_memory_bytes": 4 << 20,
        "process_virtual_memory_bytes": 64 << 20,
        "process_open_fds": 2,
        "process_max_fds": 0,
    }.items():
        low, high = sorted((before[name], after[name]))
        assert low - slack <= ours.total(name) <= high + slack, name
    assert before["process_start_time_seconds"] - 2 < ours.total("process_start_time_seconds")
    assert ours.total("process_start_time_seconds") < time.time()


def test_build_info(metrics):
    (info,) = metrics.samples("stator_build_info")
    assert (info.value, f"stator {info.labels['version']}\n") == (1, stator("--version").stdout)
