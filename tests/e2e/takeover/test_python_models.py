"""What a model.py can do."""

import json
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pytest
from tritonclient.utils import np_to_triton_dtype

from loadtest.repository import add_python, tensor
from tests.e2e.binary import stator
from tests.e2e.checks import assert_mentions
from tests.e2e.clients import Client
from tests.e2e.server import FREE_PORTS, serve, wait_until
from tests.e2e.takeover.members import X_TO_Y, X, add_chain, add_scale, add_scripted, code, evaluate

ECHO = """
def execute(self, requests):
    renamed = lambda each: pb.Tensor(each.name().replace("x", "y"), each.as_numpy())
    return [pb.InferenceResponse(list(map(renamed, request.inputs()))) for request in requests]
"""
COMPLETES_ITSELF = """
@staticmethod
def auto_complete_config(config):
    config.add_input({"name": "x", "data_type": "TYPE_FP32", "dims": [1]})
    config.add_output({"name": "y", "data_type": "TYPE_INT64", "dims": [1]})
    config.set_max_batch_size(4)
    config.set_dynamic_batching()
    return config

def execute(self, requests):
    return [pb.InferenceResponse([pb.Tensor("y", np.int64([[len(requests)]]))]) for _ in requests]
"""
CALL = """
def call(model, **options):
    x = pb.Tensor("x", np.float32([1, 2]))
    options.update(model_name=model, inputs=[x], requested_output_names=["y"])
    return pb.InferenceRequest(**options)
def y(response):
    return pb.get_output_tensor_by_name(response, "y").as_numpy().tolist()
"""
RANDOM = np.random.default_rng(0)
ARRAYS = [
    *(
        RANDOM.integers(0, 2, (2, 3)).astype(kind)
        for kind in ["?", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f8"]
    ),
    RANDOM.standard_normal((700, 1000), np.float32),
    np.zeros((0, 3), np.float32),
    np.array([[b"", b"\xff\0\0"], ["größe".encode(), b"x" * 100_000]], object),
]


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    repository = tmp_path_factory.mktemp("python")
    folder = add_scripted(
        repository, "scripted", 'parameters { key: "k" value { string_value: "v" } }'
    )
    (folder / "1/helper.py").write_text("ANSWER = 42")
    tensors = []
    for name in {np_to_triton_dtype(array.dtype) for array in ARRAYS}:
        datatype = name.replace("BYTES", "STRING")
        tensors += [tensor("input", f"x{name}", datatype, [-1, -1], "optional: true")]
        tensors += [tensor("output", f"y{name}", datatype, [-1, -1])]
    add_python(repository, "echo", ECHO, *tensors)
    delay = "dynamic_batching { max_queue_delay_microseconds: 30000000 }"
    add_python(repository, "completed", COMPLETES_ITSELF, delay)
    add_scale(repository, "double", 2)
    add_chain(repository, "quadruple", "double", "double")
    flags = "--workers=1", "--python", sys.executable
    with serve("--model-repository", repository, *flags) as running:
        yield running
    assert not list(repository.rglob("__pycache__"))


@pytest.fixture
def client(server, protocol):
    with Client(server, protocol) as connected:
        yield connected


def test_every_datatype_and_size_crosses_and_optional_inputs_may_be_left_out(client):
    for array in ARRAYS:
        name = np_to_triton_dtype(array.dtype)
        outputs = client.infer("echo", {f"x{name}": array})
        assert list(outputs) == [f"y{name}"]
        np.testing.assert_array_equal(outputs[f"y{name}"], array, strict=True)


def test_it_sees_its_configuration_its_files_and_its_request(client):
    arguments = evaluate(client, "result = self.args")
    assert json.loads(arguments["model_config"])["parameters"] == {"k": {"string_value": "v"}}
    assert (arguments["model_name"], arguments["model_version"]) == ("scripted", "1")
    assert evaluate(client, "import helper; result = helper.ANSWER") == 42
    parameters = {"text": 'a "quoted"\nline', "number": -3, "flag": True}
    source = "result = request.request_id(), json.loads(request.parameters())"
    assert evaluate(client, source, request_id="r1", parameters=parameters) == ["r1", parameters]


def test_a_model_may_complete_its_configuration_and_gets_whole_batches(server):
    with ThreadPoolExecutor(4) as pool:
        replies = pool.map(lambda _: server.infer("completed", {"x": np.float32([[0]])}), range(4))
        assert [reply["y"].item() for reply in replies] == [4] * 4


def test_dlpack_works_both_ways(server):
    source = """
first = pb.Tensor("a", np.arange(6.0).reshape(2, 3).T)
second = pb.Tensor.from_dlpack("b", first.to_dlpack())
result = np.from_dlpack(pb.Tensor.from_dlpack("c", second.as_numpy().copy())).tolist()
"""
    assert evaluate(server, source) == [[0, 3], [1, 4], [2, 5]]


def test_an_exception_fails_its_request_and_is_logged_with_its_traceback(server, client):
    before = evaluate(client, "result = os.getpid()")
    message = client.refusal("INTERNAL", client.infer, "scripted", code("{}['lost']"))
    assert_mentions(message, "'scripted'", "KeyError: 'lost'")
    assert_mentions(server.log(), "Traceback", "model.py")
    assert evaluate(client, "result = os.getpid()") == before


def test_an_error_response_keeps_its_code(client):
    source = "result = pb.InferenceResponse(error=pb.TritonError('no', pb.TritonError.NOT_FOUND))"
    assert client.refusal("NOT_FOUND", client.infer, "scripted", code(source)).endswith("no")


@pytest.mark.parametrize(
    ("source", "triton_success", "triton_failure"),
    [("result = pb.InferenceResponse(error='no')", 1, 0), ("1 / 0", 0, 1)],
)
def test_only_tritons_series_count_a_returned_error_as_a_success(
    server, source, triton_success, triton_failure
):
    def counts():
        page = server.scrape()
        total = partial(page.total, model="scripted")
        ours = (total("stator_requests_total", outcome=outcome) for outcome in ("ok", "error"))
        theirs = (total(f"nv_inference_request_{end}_total") for end in ("success", "failure"))
        return np.array([*ours, *theirs])

    before = counts()
    with Client(server, "grpc") as client:
        client.refusal("INTERNAL", client.infer, "scripted", code(source))
    assert list(counts() - before) == [0, 1, triton_success, triton_failure]


def test_what_it_logs_stays_one_entry(server):
    evaluate(server, r"pb.Logger.log_warn('first\nsecond')")
    wait_until(lambda: "second" in server.log(), "the entry")
    assert "warning model 'scripted': first\n " in server.log()


def test_it_calls_other_models_on_one_worker(server):
    assert evaluate(server, CALL + "result = y(call('quadruple').exec())") == [4, 8]
    source = """
async def main():
    calls = [call(name).async_exec() for name in ['double', 'quadruple'] * 20]
    return list(map(y, await asyncio.gather(*calls)))
"""
    assert evaluate(server, CALL + source) == [[2, 4], [4, 8]] * 20


@pytest.mark.parametrize(
    ("model", "cause"),
    [("absent", "unknown model"), ("scripted", "is waiting for this call"), ("echo", "'x'")],
)
def test_a_call_that_cannot_be_answered_is_an_error_for_the_model_to_handle(server, model, cause):
    assert cause in evaluate(server, CALL + f"result = call('{model}').exec().error().message()")


@pytest.mark.parametrize(
    ("methods", "config", "cause"),
    [
        ("def execute(self, requests) oops", "", "SyntaxError"),
        ("pass", "", "no TritonPythonModel with an execute()"),
        (ECHO + "def initialize(self, args): import absent_package", "", "'absent_package'"),
        (ECHO + "def initialize(self, args): raise SystemExit(3)", "", "exited with status 3"),
        (ECHO, "model_transaction_policy { decoupled: true }", "decoupled"),
    ],
)
def test_a_model_that_cannot_start_is_refused_with_the_cause(tmp_path, methods, config, cause):
    add_python(tmp_path, "bad", methods, *X_TO_Y, config)
    flags = "--model-repository", tmp_path, "--python", sys.executable, *FREE_PORTS
    assert_mentions(stator("serve", *flags, status=1).stderr, "failed to load", cause)


@pytest.mark.parametrize(
    ("flags", "cause"), [((), "--python=PATH"), (("--python=/absent",), "cannot start /absent")]
)
def test_nothing_runs_without_an_interpreter(tmp_path, flags, cause):
    add_python(tmp_path, "model", f"open({str(tmp_path / 'ran')!r}, 'w')" + ECHO, *X_TO_Y)
    refusal = stator("serve", "--model-repository", tmp_path, *flags, *FREE_PORTS, status=1)
    assert cause in refusal.stderr
    assert not (tmp_path / "ran").exists()


def test_polling_follows_the_files_that_it_imports(tmp_path, serve_folder):
    methods = """
def execute(self, requests):
    from factor import FACTOR
    return [pb.InferenceResponse([pb.Tensor("y", np.float32([FACTOR]))])]
"""
    factor = add_python(tmp_path, "model", methods, *X_TO_Y) / "1/factor.py"
    factor.write_text("FACTOR = 1")
    with serve_folder("--model-control-mode=poll", "--repository-poll-secs=0.01") as server:
        assert server.infer("model", X)["y"] == 1
        factor.write_text("FACTOR = 20")
        wait_until(lambda: server.infer("model", X)["y"] == 20, "the new code")
