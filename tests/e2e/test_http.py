"""What only REST has: JSON tensors, the binary extension, compression and routes."""

import gzip
import json
import zlib

import numpy as np
import onnxruntime
import pytest
from tritonclient.http import InferRequestedOutput

from tests.e2e.checks import assert_mentions, assert_same_outputs
from tests.e2e.clients import Client, fetch, fetch_json, json_request
from tests.e2e.paths import DIGITS_MODEL
from tests.e2e.samples import fixture_case, held_out_digits
from tests.e2e.server import serve

DIGITS, _ = held_out_digits(40)
(LABELS,) = onnxruntime.InferenceSession(DIGITS_MODEL).run(["label"], DIGITS)
INFER = "/v2/models/digits/infer"
BODY = json.dumps(json_request(DIGITS)).encode()


@pytest.fixture
def client(server):
    with Client(server, "http", concurrency=8) as connected:
        yield connected


def labels_of(reply):
    return reply["outputs"][0]["data"]


def test_json_reply(server):
    request = json_request(DIGITS) | {"id": 'a "\n\0 größe', "outputs": [{"name": "label"}]}
    assert fetch_json(server, "/v2/models/digits/versions/1/infer", request) == {
        "model_name": "digits",
        "model_version": "1",
        "id": request["id"],
        "outputs": [{"name": "label", "datatype": "INT64", "shape": [40], "data": LABELS.tolist()}],
    }


def test_json_and_binary_tensors_mix(client):
    inputs, expected = fixture_case("deep_wide", "b3")
    tensors = client.inputs(inputs)
    tensors[1] = client.inputs(inputs, binary_data=False)[1]
    assert_same_outputs(client.arrays(client.triton.infer("deep_wide_legacy", tensors)), expected)
    wanted = [InferRequestedOutput("probabilities"), InferRequestedOutput("label", False)]
    result = client.triton.infer("digits", client.inputs(DIGITS), outputs=wanted)
    assert result.get_output("label")["data"] == LABELS.tolist()
    np.testing.assert_array_equal(result.as_numpy("probabilities").argmax(1), LABELS)


def test_bare_tensor(server, client):
    headers = {"Inference-Header-Content-Length": "0"}
    response = fetch(server, INFER, DIGITS["pixels"].tobytes(), headers)
    length = int(response.headers["Inference-Header-Content-Length"])
    result = client.triton.parse_response_body(response.body, header_length=length)
    np.testing.assert_array_equal(result.as_numpy("label"), LABELS)
    assert_mentions(fetch_json(server, INFER, bytes(257), headers, status=400)["error"], 256, 257)


def test_concurrent_requests_get_their_own_answers(client):
    arrays = [np.full((1 + i % 5, 3), i, np.int64) for i in range(100)]
    calls = [client.triton.async_infer("echo_INT64", client.inputs({"x": x})) for x in arrays]
    for call, x in zip(calls, arrays, strict=True):
        np.testing.assert_array_equal(call.get_result().as_numpy("y"), x)


def test_chunked_body(server):
    pieces = (BODY[at : at + 1000] for at in range(0, len(BODY), 1000))
    assert labels_of(fetch_json(server, INFER, pieces)) == LABELS.tolist()


@pytest.mark.parametrize("coding", ["gzip", "deflate"])
def test_tritonclient_compresses_both_ways(client, coding):
    x = np.random.default_rng(0).integers(0, 9, (300, 400), np.int32)
    options = {"request_compression_algorithm": coding, "response_compression_algorithm": coding}
    np.testing.assert_array_equal(client.infer("echo_INT32", {"x": x}, **options)["y"], x)


@pytest.mark.parametrize(
    ("coding", "body"),
    [
        ("GZIP", gzip.compress(BODY[:99]) + gzip.compress(BODY[99:])),
        ("deflate", zlib.compress(BODY, wbits=-zlib.MAX_WBITS)),
    ],
    ids=["two gzip members", "deflate without framing"],
)
def test_other_forms_of_compression(server, coding, body):
    reply = fetch_json(server, INFER, body, {"Content-Encoding": coding})
    assert labels_of(reply) == LABELS.tolist()


@pytest.mark.parametrize(
    ("accepted", "coding"),
    [("br, gzip", "gzip"), ("gzip;q=0.2, deflate; q=0.9", "deflate"), ("gzip;q=0, br", None)],
)
def test_reply_is_compressed_as_the_client_prefers(server, accepted, coding):
    response = fetch(server, INFER, BODY, {"Accept-Encoding": accepted})
    assert response.headers["Content-Encoding"] == coding
    decode = {"gzip": gzip.decompress, "deflate": zlib.decompress, None: bytes}[coding]
    assert labels_of(json.loads(decode(response.body))) == LABELS.tolist()


@pytest.mark.parametrize(
    ("coding", "body", "status", "cause"),
    [
        ("gzip", BODY, 400, "header"),
        ("gzip", gzip.compress(BODY)[:-5], 400, "too soon"),
        ("deflate", zlib.compress(BODY) + b"x", 400, "follow its end"),
        ("br", BODY, 501, "'br'"),
    ],
    ids=["not compressed", "cut short", "more after it", "unknown"],
)
def test_bad_compression(server, coding, body, status, cause):
    reply = fetch_json(server, INFER, body, {"Content-Encoding": coding}, status=status)
    assert_mentions(reply["error"], cause)


def test_one_size_limit_for_both_protocols_and_for_what_a_body_expands_to(repository):
    model = repository / "echo_INT64/1/model.onnx"
    x = np.zeros((200, 100), np.int64)
    path = "/v2/models/echo_INT64/infer"
    with serve(model, "--http-max-input-size", "100KB") as server:
        for protocol in ("grpc", "http"):
            with Client(server, protocol) as client:
                client.refusal("RESOURCE_EXHAUSTED", client.infer, "echo_INT64", {"x": x})
                assert client.infer("echo_INT64", {"x": x[:100]})["y"].shape == (100, 100)
        bomb = gzip.compress(bytes(50 << 20))
        for body, headers in ((bomb, {"Content-Encoding": "gzip"}), (json_request({"x": x}), {})):
            reply = fetch_json(server, path, body, headers, status=413)
            assert_mentions(reply["error"], "100000 bytes", "--max-request-bytes")


@pytest.mark.parametrize(
    ("path", "body", "status", "cause"),
    [
        ("/v1/models/digits:predict", b"{}", 404, "no route"),
        ("/v2/models/digits/other", None, 404, "no route"),
        (INFER, None, 405, "POST"),
        ("/v2/models/digits", b"{}", 405, "GET"),
        ("/v2/models/%2e%2e%2fdigits", None, 404, "'../digits'"),
        ("/v2/models/a%0a%22b", None, 404, 'a\\n\\"b'),
        ("/v2/models/a%f", None, 400, "hexadecimal"),
        ("/v2/models/%ff", None, 400, "UTF-8"),
        ("/v2/models/digits/generate", b"{}", 501, "not implemented"),
        ("/v2/repository/index", b'{"ready": 1}', 400, "'ready'"),
        (INFER, BODY[:-1], 400, "JSON"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_refusals_are_json(server, path, body, status, cause):
    assert_mentions(fetch_json(server, path, body, status=status)["error"], cause)
    assert labels_of(fetch_json(server, INFER, BODY)) == LABELS.tolist()


def test_what_perf_analyzer_reads_is_there_as_numbers(server):
    config = fetch_json(server, "/v2/models/digits/config")
    assert config["input"][0]["dims"] == [64]
    assert config["input"][0]["optional"] is False
    (model,) = fetch_json(server, "/v2/models/echo_UINT8/stats")["model_stats"]
    assert model["inference_stats"]["cache_hit"] == {"count": 0, "ns": 0}
    assert isinstance(model["execution_count"], int)


def test_profile(server):
    reply = fetch_json(server, INFER, json_request(DIGITS) | {"parameters": {"profile": True}})
    assert json.loads(reply["parameters"]["profile"])["steps"][0]["input_shapes"][0] == [40, 64]
