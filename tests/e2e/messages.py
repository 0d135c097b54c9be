"""Builds ModelInferRequest messages field by field."""

from tritonclient.grpc import service_pb2
from tritonclient.utils import np_to_triton_dtype

TYPED_FIELDS = {
    "BOOL": "bool_contents",
    "UINT8": "uint_contents",
    "UINT16": "uint_contents",
    "UINT32": "uint_contents",
    "UINT64": "uint64_contents",
    "INT8": "int_contents",
    "INT16": "int_contents",
    "INT32": "int_contents",
    "INT64": "int64_contents",
    "FP32": "fp32_contents",
    "FP64": "fp64_contents",
    "BYTES": "bytes_contents",
}


def raw_request(model, arrays):
    request = _without_contents(model, arrays)
    request.raw_input_contents.extend(array.tobytes() for array in arrays.values())
    return request


def typed_request(model, arrays):
    request = _without_contents(model, arrays)
    for tensor, array in zip(request.inputs, arrays.values(), strict=True):
        getattr(tensor.contents, TYPED_FIELDS[tensor.datatype]).extend(array.ravel().tolist())
    return request


def _without_contents(model, arrays):
    request = service_pb2.ModelInferRequest(model_name=model)
    for name, array in arrays.items():
        request.inputs.add(name=name, datatype=np_to_triton_dtype(array.dtype), shape=array.shape)
    return request
