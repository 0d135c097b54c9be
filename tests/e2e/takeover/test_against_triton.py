"""The same requests to the real Triton and to Stator, over one repository."""

import contextlib
import sys
from types import SimpleNamespace

import numpy as np
import pytest
from tritonclient.utils import InferenceServerException

from loadtest.repository import add_ensemble, add_python, step, tensor
from loadtest.triton import serve_triton
from tests.e2e.clients import Client
from tests.e2e.server import serve
from tests.e2e.takeover.members import add_scripted, code
from tests.e2e.takeover.test_python_models import CALL, COMPLETES_ITSELF, ECHO

pytestmark = pytest.mark.large

ARITHMETIC = """
def execute(self, requests):
    return list(map(self.answer, requests))

def answer(self, request):
    a, b = (pb.get_input_tensor_by_name(request, name).as_numpy() for name in "ab")
    if (b == 0).any():
        return pb.InferenceResponse(error=pb.TritonError("zero", pb.TritonError.INVALID_ARG))
    return pb.InferenceResponse([pb.Tensor("sum", a + b), pb.Tensor("ratio", a / b)])
"""
SPELL = """
def execute(self, requests):
    numbers = (request.inputs()[0].as_numpy() for request in requests)
    texts = (pb.Tensor("text", n.astype(str).astype(object)) for n in numbers)
    return [pb.InferenceResponse([text]) for text in texts]
"""
A, B = np.float32([[1, 2], [3, 4]]), np.float32([[8, 4], [2, 1]])
AB = {"a": A, "b": B}
WORDS = np.array([b"", b"\xff\0a", "größe".encode()], object)
ERROR_CODES = "UNKNOWN INTERNAL NOT_FOUND INVALID_ARG UNAVAILABLE UNSUPPORTED ALREADY_EXISTS"


def script(source, **options):
    return "scripted", code(source), options


def refusing(kind):
    return script(f"result = pb.InferenceResponse(error=pb.TritonError('', pb.TritonError.{kind}))")


REQUESTS = {
    "a Python model": ("arithmetic", AB, {}),
    "one output": ("arithmetic", AB, {"outputs": ["ratio"]}),
    "classes": ("arithmetic", AB, {"outputs": ["sum"], "class_count": 2}),
    "a version": ("arithmetic", AB, {"model_version": "1"}),
    "no sequence": ("arithmetic", AB, {"sequence_id": 0}),
    "an ensemble": ("pipeline", AB, {}),
    "a nested ensemble": ("nested", AB, {}),
    "a cache miss": ("cached", AB, {}),
    "a cache hit": ("cached", AB, {}),
    "a completed configuration": ("completed", {"x": np.float32([[1]])}, {}),
    "strings": ("echo", {"xs": WORDS, "xh": np.float16([0.1])}, {}),
    "an empty tensor": ("echo", {"xs": WORDS, "xh": np.float16([])}, {}),
    "a large tensor": ("echo", {"xs": WORDS, "xh": np.ones(300_000, np.float16)}, {}),
    "an optional input": ("echo", {"xs": WORDS}, {"outputs": ["ys"]}),
    "the request": script(
        "result = request.request_id(), json.loads(request.parameters()), request.correlation_id(),"
        " request.flags(), sorted(request.requested_output_names()), request.is_cancelled()",
        request_id="r1",
        parameters={"text": "é", "number": 3, "flag": True},
    ),
    "its arguments": script("result = {k: v for k, v in self.args.items() if k != 'model_config'}"),
    "its configuration": script(
        "config = json.loads(self.args['model_config'])\n"
        "result = [config[key] for key in ('name', 'backend', 'max_batch_size', 'parameters')]\n"
        "found = pb.get_output_config_by_name(config, 'result')\n"
        "result += found['dims'], str(pb.triton_string_to_numpy(found['data_type']))"
    ),
    "a tensor": script(
        "t = pb.Tensor.from_dlpack('t', pb.Tensor('s', np.int16([[1, 2]])).to_dlpack())\n"
        "result = t.name(), list(map(int, t.shape())), t.as_numpy().tolist(), t.is_cpu()"
    ),
    "a call": script(CALL + "result = y(call('copy').exec())"),
    "calls side by side": script(
        CALL + "async def main(): return list(map(y, await asyncio.gather("
        "call('copy').async_exec(), call('copy').async_exec())))"
    ),
    "an unknown model": ("absent", AB, {}),
    "an unknown version": ("arithmetic", AB, {"model_version": "2"}),
    "an unknown input": ("arithmetic", {"a": A, "c": B}, {}),
    "an unknown output": ("pipeline", AB, {"outputs": ["absent"]}),
    "a missing input": ("pipeline", {"a": A}, {}),
    "a wrong datatype": ("arithmetic", {"a": A, "b": B.astype(np.int32)}, {}),
    "a wrong shape": ("pipeline", {"a": A, "b": B[:, :1]}, {}),
    "batches that disagree": ("arithmetic", {"a": A, "b": B[:1]}, {}),
    "too large a batch": ("arithmetic", {"a": A.repeat(5, 0), "b": B.repeat(5, 0)}, {}),
    **{f"the error {kind}": refusing(kind) for kind in ERROR_CODES.split()},
    "a step's error": ("nested", {"a": A, "b": 0 * B}, {}),
    "an error, which is not cached": ("cached", {"a": A, "b": 0 * B}, {}),
}
MODELS = (
    "arithmetic",
    "cached",
    "completed",
    "copy",
    "echo",
    "nested",
    "pipeline",
    "spell",
    "scripted",
)


def write_repository(repository):
    def pairs(role, *names, datatype="FP32"):
        return [tensor(role, name, datatype, [2]) for name in names]

    inputs = "max_batch_size: 8", *pairs("input", "a", "b")
    text = pairs("output", "text", datatype="STRING")
    arithmetic = *inputs, *pairs("output", "sum", "ratio")
    add_python(repository, "arithmetic", ARITHMETIC, *arithmetic)
    add_python(repository, "cached", ARITHMETIC, *arithmetic, "response_cache { enable: true }")
    add_python(repository, "spell", SPELL, "max_batch_size: 8", *pairs("input", "n"), *text)
    add_python(repository, "completed", COMPLETES_ITSELF)
    add_python(repository, "copy", ECHO, *pairs("input", "x"), *pairs("output", "y"))
    echoed = [tensor("input", "xs", "STRING", [-1]), tensor("output", "ys", "STRING", [-1])]
    echoed += (
        tensor("input", "xh", "FP16", [-1], "optional: true"),
        tensor("output", "yh", "FP16", [-1]),
    )
    add_python(repository, "echo", ECHO, *echoed)
    add_scripted(repository, "scripted", 'parameters { key: "k" value { string_value: "v" } }')
    steps = [
        step("arithmetic", {"a": "a", "b": "b"}, {"sum": "sum", "ratio": "ratio"}),
        step("spell", {"n": "ratio"}, {"text": "text"}),
    ]
    add_ensemble(repository, "pipeline", steps, *inputs, *pairs("output", "sum"), *text)
    steps = [
        step("pipeline", {"a": "a", "b": "b"}, {"sum": "first", "text": "text"}),
        step("arithmetic", {"a": "first", "b": "a"}, {"ratio": "ratio"}, version=1),
    ]
    add_ensemble(repository, "nested", steps, *inputs, *pairs("output", "ratio"), *text)


@pytest.fixture
def clients(tmp_path, protocol):
    """Triton's, and then Stator's."""
    write_repository(tmp_path)
    cache = "--cache-config=local,size=1048576"
    with contextlib.ExitStack() as stack:
        triton = stack.enter_context(serve_triton(tmp_path, cache))
        theirs = SimpleNamespace(grpc_address=triton.address, http_address=triton.http_address)
        flags = "--model-repository", tmp_path, "--python", sys.executable, cache
        ours = stack.enter_context(serve(*flags))
        yield [stack.enter_context(Client(server, protocol)) for server in (theirs, ours)]


def outcome(client, model, arrays, options):
    """A status, or the outputs."""
    options = dict(options)
    classes = options.pop("class_count", 0)
    if "outputs" in options:
        wanted = client.module.InferRequestedOutput
        options["outputs"] = [wanted(name, class_count=classes) for name in options["outputs"]]
    try:
        outputs = client.infer(model, arrays, **options)
    except InferenceServerException as error:
        return error.status().removeprefix("StatusCode.")
    return {name: (array.dtype, array.shape, array.tolist()) for name, array in outputs.items()}


def counters(client, model):
    (statistics,) = client.ask("get_inference_statistics", model)["model_stats"]
    counts = {key: statistics.get(key, 0) for key in ("inference_count", "execution_count")}
    for key in ("success", "cache_hit", "cache_miss"):
        counts[key] = statistics["inference_stats"][key].get("count", 0)
    return {key: int(count) for key, count in counts.items()}


def assert_same_outcomes(clients, requests):
    theirs, ours = (
        {name: outcome(client, *request) for name, request in requests.items()}
        for client in clients
    )
    assert ours == theirs


def test_answers_and_counters_agree(clients):
    assert_same_outcomes(clients, REQUESTS)
    theirs, ours = ({model: counters(client, model) for model in MODELS} for client in clients)
    assert ours == theirs


def test_an_exception_is_no_success_and_only_triton_counts_its_execution(clients):
    assert_same_outcomes(clients, {"an exception": script("1 / 0")})
    theirs, ours = (counters(client, "scripted") for client in clients)
    assert (theirs.pop("execution_count"), ours.pop("execution_count")) == (1, 0)
    assert ours == theirs


def test_descriptions_agree(clients):
    def describe(client, model):
        config = client.ask("get_model_config", model)
        config = config.get("config", config)
        # Newer than this Triton.
        assert not config.get("ensemble_scheduling", {}).pop("max_inflight_requests", 0)
        keys = "name", "platform", "backend", "max_batch_size", "ensemble_scheduling", "parameters"
        tensors = [
            (t["name"], t["data_type"], t["dims"]) for t in config["input"] + config["output"]
        ]
        settings = {key: config.get(key) for key in keys}
        metadata = client.ask("get_model_metadata", model)
        assert not metadata.pop("properties", {})  # The open protocol's, which Triton lacks.
        return metadata, settings, tensors, "dynamic_batching" in config

    def index(client):
        entries = client.ask("get_model_repository_index")
        return entries if client.is_grpc else [{"reason": ""} | entry for entry in entries]

    for model in MODELS:
        theirs, ours = (describe(client, model) for client in clients)
        assert ours == theirs
    theirs, ours = (index(client) for client in clients)
    assert ours == theirs
