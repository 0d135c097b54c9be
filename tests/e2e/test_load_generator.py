"""stator-load, against the real server and against a scripted one whose behaviour is known."""

import contextlib
import json
import socket
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import grpc
import numpy as np
import pytest
import trustme
from tritonclient.grpc import service_pb2, service_pb2_grpc

from loadtest.model_folder import load_arrays, save_arrays
from loadtest.stator_bench import STATOR_LOAD
from tests.e2e import graphs
from tests.e2e.binary import TIMEOUT_SECONDS
from tests.e2e.checks import assert_mentions
from tests.e2e.paths import DIGITS_MODEL, FIXTURES
from tests.e2e.server import serve

PERCENTILES = ("p50_us", "p90_us", "p95_us", "p99_us", "p999_us", "max_us")
MLP = FIXTURES["mlp"]


def attempt(address, model, *flags, status):
    defaults = {"--warmup": 0, "--timeout": TIMEOUT_SECONDS / 2}
    unset = [f"{flag}={value}" for flag, value in defaults.items() if flag not in flags]
    command = [STATOR_LOAD, address, "--model", model, *unset, *map(str, flags)]
    result = subprocess.run(command, capture_output=True, text=True, timeout=TIMEOUT_SECONDS)
    assert result.returncode == status, result.stderr
    return result


def load(address, model, *flags, status=0):
    return json.loads(attempt(address, model, *flags, "--json", status=status).stdout)


def files(folder):
    cases = folder.cases()
    return "--inputs", *map(folder.inputs, cases), "--expect", *map(folder.expected, cases)


class Scripted(service_pb2_grpc.GRPCInferenceServiceServicer):
    """Notes each request, calls `before` with its number, and answers in typed form."""

    def __init__(self, before):
        self.before = before
        self.requests, self.peers = [], set()
        self.lock = threading.Lock()

    def ModelMetadata(self, request, context):  # noqa: N802
        inputs = [
            {"name": "x", "datatype": "FP32", "shape": [-1, 3]},
            {"name": "ids", "datatype": "INT64", "shape": [-1, -1]},
        ]
        return service_pb2.ModelMetadataResponse(inputs=inputs)

    def ModelInfer(self, request, context):  # noqa: N802
        with self.lock:
            number = len(self.requests)
            self.requests.append(request)
            self.peers.add(context.peer())
        self.before(number, context)
        contents = {"int_contents": [7, 8]}
        output = {"name": "y", "datatype": "INT32", "shape": [2], "contents": contents}
        return service_pb2.ModelInferResponse(outputs=[output])


@contextlib.contextmanager
def scripted(before=lambda number, context: None, threads=8):
    servicer = Scripted(before)
    with ThreadPoolExecutor(threads) as pool:
        server = grpc.server(pool)
        service_pb2_grpc.add_GRPCInferenceServiceServicer_to_server(servicer, server)
        servicer.address = f"127.0.0.1:{server.add_insecure_port('127.0.0.1:0')}"
        server.start()
        try:
            yield servicer
        finally:
            server.stop(0).wait()


def never_answer(number, context):
    ended = threading.Event()
    if context.add_callback(ended.set):
        ended.wait(TIMEOUT_SECONDS)


@pytest.mark.parametrize("loop", [("--clients", 7), ("--rate", 2000)])
def test_counts_what_the_server_counts(server, loop):
    def served():
        return server.scrape().total("stator_requests_total", model="dlrm_legacy", outcome="ok")

    before = served()
    flags = "--requests", 200, "--seconds", 30, "--connections", 3, "--threads", 2
    report = load(server.grpc_address, "dlrm_legacy", *files(FIXTURES["dlrm"]), *loop, *flags)
    assert (report["requests"], report["ok"], report["failures"]) == (200, 200, {})
    assert served() - before == 200
    assert report["requests_per_second"] == pytest.approx(200 / report["seconds"])
    times = [report[key] for key in PERCENTILES]
    assert times[0] > 0
    assert times == sorted(times)


def test_wrong_answers_fail_the_run(server, tmp_path):
    inputs, right, wrong = MLP.inputs("b1"), MLP.expected("b1"), tmp_path / "wrong.npz"
    save_arrays(wrong, {"score": load_arrays(right)["score"] + 0.5})
    flags = "--inputs", inputs, inputs, "--expect", right, wrong, "--requests", 10
    result = attempt(server.grpc_address, "mlp_legacy", *flags, "--json", status=1)
    assert json.loads(result.stdout)["failures"] == {"WRONG_ANSWER": 5}
    assert_mentions(result.stderr, "5 of 10", "score")
    assert load(server.grpc_address, "mlp_legacy", *flags, "--atol", 0.6)["ok"] == 10


def test_checks_strings(server, tmp_path):
    words = np.array([["one", ""], ["zwölf", "four"]])
    for name, arrays in {"in": {"x": words}, "out": {"y": words}, "bad": {"y": words.T}}.items():
        save_arrays(tmp_path / f"{name}.npz", arrays)
    flags = "--requests", 2, "--inputs", tmp_path / "in.npz", "--expect"
    assert load(server.grpc_address, "echo_BYTES", *flags, tmp_path / "out.npz")["ok"] == 2
    assert (
        load(server.grpc_address, "echo_BYTES", *flags, tmp_path / "bad.npz", status=1)["ok"] == 0
    )


def test_checks_typed_answers(tmp_path):
    for name, values in {"right": [7, 8], "wrong": [7, 9]}.items():
        save_arrays(tmp_path / f"{name}.npz", {"y": np.array(values, np.int32)})
    flags = "--requests", 2, "--inputs", MLP.inputs("b1"), "--expect"
    with scripted() as peer:
        assert load(peer.address, "any", *flags, tmp_path / "right.npz")["ok"] == 2
        assert load(peer.address, "any", *flags, tmp_path / "wrong.npz", status=1)["ok"] == 0


@pytest.mark.parametrize("model", ["bert_dynamo", *(f"echo_{name}" for name in graphs.ONNX_TYPES)])
def test_made_up_inputs_are_accepted(server, model):
    assert load(server.grpc_address, model, "--batch", 2, "--requests", 2)["ok"] == 2


def test_made_up_inputs_follow_the_flags():
    with scripted() as peer:
        flags = "--batch", 4, "--shape", "ids:4,9", "--model-version", 3, "--requests", 1
        load(peer.address, "any", *flags)
    (request,) = peer.requests
    assert (request.model_name, request.model_version) == ("any", "3")
    assert [list(tensor.shape) for tensor in request.inputs] == [[4, 3], [4, 9]]
    floats, ids = request.raw_input_contents
    assert len(set(np.frombuffer(floats, np.float32))) == 12
    assert ids == bytes(4 * 9 * 8)


def test_clients_are_in_flight_together_on_every_connection():
    everyone = threading.Barrier(6, timeout=TIMEOUT_SECONDS / 2)
    with scripted(lambda number, context: everyone.wait()) as peer:
        flags = "--clients", 6, "--connections", 3, "--requests", 18, "--seconds", 30
        assert load(peer.address, "any", *flags)["ok"] == 18
    assert len(peer.peers) == 3


def test_open_loop_keeps_sending_to_a_stalled_server():
    everyone = threading.Barrier(20, timeout=TIMEOUT_SECONDS / 2)
    with scripted(lambda number, context: everyone.wait(), threads=20) as peer:
        assert load(peer.address, "any", "--rate", 200, "--requests", 20)["ok"] == 20


def test_latency_counts_from_when_a_request_was_due(server):
    """All are due at once, so the last has waited for the generator through all of the run."""
    report = load(server.grpc_address, "mlp_legacy", "--rate", 1e8, "--requests", 500)
    assert report["max_us"] > report["seconds"] * 1e6 - 100
    assert 0 < report["send_lag_p99_us"] <= report["p99_us"]


def test_arrivals_are_random_at_the_given_rate(server):
    flags = "--rate", 2000, "--warmup", 0.1, "--seconds", 0.2, "--threads", 2, "--seed"
    counts = [load(server.grpc_address, "mlp_legacy", *flags, seed)["ok"] for seed in (1, 2, 3, 1)]
    assert counts[0] == counts[-1]
    assert len(set(counts)) > 1
    # Five standard deviations of a Poisson count of 400, which the warm-up is no part of.
    assert all(300 < count < 500 for count in counts)


def test_percentiles_show_a_slow_tail():
    with scripted(lambda number, context: time.sleep(0.3 if number in (5, 6) else 0)) as peer:
        report = load(peer.address, "any", "--requests", 100, "--seconds", 30)
    assert report["p99_us"] >= 300_000
    assert report["p50_us"] < report["p99_us"]
    assert report["mean_us"] >= 6_000


def test_ends_although_the_server_never_answers():
    flags = "--inputs", MLP.inputs("b1"), "--timeout", 1.5, "--seconds", 0.1
    with scripted(never_answer) as peer:
        open_loop = "--rate", 1000, "--max-in-flight", 3
        result = attempt(peer.address, "any", *flags, *open_loop, "--json", status=1)
    report = json.loads(result.stdout)
    assert report["failures"].keys() == {"DEADLINE_EXCEEDED", "NOT_SENT"}
    assert (report["ok"], report["p50_us"]) == (0, None)
    assert len(peer.requests) <= 3
    assert "in flight" in result.stderr


def test_sweep_bisects_towards_the_highest_rate_that_passes():
    def refuse_later(number, context):
        if number >= 20:
            context.abort(grpc.StatusCode.RESOURCE_EXHAUSTED, "full")

    with scripted(refuse_later) as peer:
        flags = "--rate", 200, "--requests", 10, "--sweep-steps", 5, "--sweep-p99-ms", 30_000
        report = load(peer.address, "any", *flags)
    trials = [(trial["rate"], trial["passed"]) for trial in report["trials"]]
    assert trials == [(200, True), (400, True), (800, False), (600, False), (500, False)]
    assert report["max_rate"] == 400
    assert report["trials"][-1]["failures"] == {"RESOURCE_EXHAUSTED": 10}


def test_sweep_heeds_the_limit(server):
    flags = "--requests", 20, "--seconds", 15, "--sweep-steps", 2, "--sweep-p99-ms"
    assert load(server.grpc_address, "mlp_legacy", *flags, 0.001, status=1)["max_rate"] is None
    text = attempt(server.grpc_address, "mlp_legacy", *flags, 30_000, status=0).stdout
    assert_mentions(text, "passed", "within a p99 of 30000 ms")


def test_prints_text(server):
    result = attempt(server.grpc_address, "digits", "--requests", 3, "--quiet", status=0)
    assert_mentions(result.stdout, "requests a second", "p50", "p99.9")
    assert result.stderr == ""


def test_tls_and_a_token(tmp_path):
    authority = trustme.CA()
    leaf = authority.issue_cert("127.0.0.1")
    ca, certificate, key, tokens = (tmp_path / name for name in ("ca", "cert", "key", "tokens"))
    authority.cert_pem.write_to_path(ca)
    leaf.cert_chain_pems[0].write_to_path(certificate)
    leaf.private_key_pem.write_to_path(key)
    tokens.write_text("a-token-for-this-test\n")
    model = tmp_path / "digits.onnx"
    model.symlink_to(DIGITS_MODEL)
    with serve(
        model, "--tls-cert", certificate, "--tls-key", key, "--token-file", tokens
    ) as server:
        call = server.grpc_address, "digits", "--ca-file", ca, "--requests", 2
        assert load(*call, "--header", "Authorization: Bearer a-token-for-this-test")["ok"] == 2
        assert "authorization" in attempt(*call, status=1).stderr


@pytest.mark.parametrize(
    ("model", "flags", "cause"),
    [
        ("absent", (), "absent"),
        ("digits", ("--inputs", "missing.npz"), "missing.npz"),
        ("digits", ("--inputs", MLP.inputs("b1")), "INVALID_ARGUMENT"),
        ("digits", ("--shape", "colour:1"), "colour"),
        ("digits", ("--batch", 10**9), "1 GiB"),
    ],
)
def test_failures_name_their_cause(server, model, flags, cause):
    assert cause in attempt(server.grpc_address, model, *flags, "--requests", 1, status=1).stderr


def test_gives_up_on_a_closed_port():
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{reserved.getsockname()[1]}"
        result = attempt(address, "any", "--timeout", 0.2, status=1)
    assert_mentions(result.stderr, "cannot connect", address)


@pytest.mark.parametrize(
    "flags",
    [
        ("--seconds", "nan"),
        ("--seconds", "inf"),
        ("--rate", 0),
        ("--rate", 5, "--clients", 2),
        ("--connections", 0),
        ("--shape", "pixels:1,x"),
        ("--header", "two words: value"),
        ("--expect", "a.npz"),
        ("--expect", "a.npz", "--inputs", "b.npz", "c.npz"),
    ],
)
def test_wrong_usage(server, flags):
    assert flags[0] in attempt(server.grpc_address, "digits", *flags, status=2).stderr
