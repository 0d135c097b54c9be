"""Every datatype crosses the wire unchanged, in raw and in typed form."""

import numpy as np
import pytest
from tritonclient.utils import triton_to_np_dtype

from tests.e2e.checks import assert_same_outputs
from tests.e2e.graphs import ONNX_TYPES
from tests.e2e.messages import TYPED_FIELDS, raw_request, typed_request
from tests.e2e.samples import fixture_case


def extreme_values(datatype):
    dtype = np.dtype(triton_to_np_dtype(datatype))
    if datatype == "BYTES":
        values = [b"", b"plain", "größe".encode(), b"\0inner\0zeros\0", b"\xff\xfe", b"x" * 70_000]
    elif datatype == "BOOL":
        values = [True, False, False, True, True, False]
    elif dtype.kind == "f":
        limits = np.finfo(dtype)
        values = [limits.min, limits.max, limits.smallest_subnormal, -np.inf, np.nan, 0.1]
    else:
        limits = np.iinfo(dtype)
        values = [limits.min, limits.max, limits.max - 1, 0, 1, 100]
    return np.array(values, dtype).reshape(2, 3)


@pytest.mark.parametrize("datatype", ONNX_TYPES)
def test_raw_contents(server, datatype):
    x = extreme_values(datatype)
    np.testing.assert_array_equal(server.infer(f"echo_{datatype}", {"x": x})["y"], x, strict=True)


@pytest.mark.parametrize("datatype", TYPED_FIELDS)
def test_typed_contents(server, datatype):
    x = extreme_values(datatype)
    outputs = server.send(typed_request(f"echo_{datatype}", {"x": x}))
    np.testing.assert_array_equal(outputs["y"], x, strict=True)


@pytest.mark.parametrize("build", [raw_request, typed_request])
def test_inputs_pair_with_contents_in_any_order(server, build):
    inputs, expected = fixture_case("deep_wide", "b3")
    request = build("deep_wide_legacy", dict(reversed(inputs.items())))
    assert_same_outputs(server.send(request), expected)


@pytest.mark.parametrize("build", [raw_request, typed_request])
def test_empty_batch(server, build):
    outputs = server.send(build("digits", {"pixels": np.zeros((0, 64), np.float32)}))
    assert (outputs["label"].shape, outputs["probabilities"].shape) == ((0,), (0, 10))


def test_message_beyond_the_default_limit_of_grpc(server):
    x = np.random.default_rng(0).random((1500, 1000), np.float32)
    assert x.nbytes > 4 << 20
    np.testing.assert_array_equal(server.infer("echo_FP32", {"x": x})["y"], x)
