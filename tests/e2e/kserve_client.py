"""Uses a server through KServe's clients: python -m tests.e2e.kserve_client PROTOCOL ADDRESS.

A program of its own, since KServe and tritonclient define the same protobuf messages and cannot
share a process.
"""

import asyncio
import sys

import grpc
import httpx
import numpy as np
import pytest
from kserve import InferenceGRPCClient, InferenceRESTClient, InferInput, InferRequest, RESTConfig

from tests.e2e.samples import held_out_digits

DIGITS, LABELS = held_out_digits(5)


def request_for(model, name, datatype, array, is_binary):
    tensor = InferInput(name, list(array.shape), datatype)
    tensor.set_data_from_numpy(array, binary_data=is_binary)
    parameters = {"binary_data_output": is_binary}
    return InferRequest(model, [tensor], request_id="r-1", parameters=parameters)


async def check_inference(infer):
    text = np.array([["größe".encode(), b""]], object)
    for is_binary in (False, True):
        response = await infer(request_for("digits", "pixels", "FP32", DIGITS["pixels"], is_binary))
        assert (response.model_name, response.id) == ("digits", "r-1")
        np.testing.assert_array_equal(response.outputs[0].as_numpy(), LABELS, strict=True)
        np.testing.assert_array_equal(response.outputs[1].as_numpy().argmax(1), LABELS)
        response = await infer(request_for("echo_BYTES", "x", "BYTES", text, is_binary))
        assert response.outputs[0].as_numpy().tolist() in ([["größe", ""]], text.tolist())
    with pytest.raises((grpc.RpcError, httpx.HTTPStatusError), match="unknown input 'other'"):
        await infer(request_for("digits", "other", "FP32", DIGITS["pixels"], True))


async def over_grpc(address):
    async with InferenceGRPCClient(address) as client:
        assert await client.is_server_live()
        assert await client.is_server_ready()
        assert await client.is_model_ready("digits")
        assert not await client.is_model_ready("absent")
        await check_inference(client.infer)


async def over_http(address):
    url = f"http://{address}"
    client = InferenceRESTClient(RESTConfig(protocol="v2"))
    assert await client.is_server_live(url)
    assert await client.is_server_ready(url)
    assert await client.is_model_ready(url, "digits")
    assert not await client.is_model_ready(url, "absent")
    await check_inference(lambda request: client.infer(url, request, request.model_name))
    await client.close()


if __name__ == "__main__":
    asyncio.run({"grpc": over_grpc, "http": over_http}[sys.argv[1]](sys.argv[2]))
