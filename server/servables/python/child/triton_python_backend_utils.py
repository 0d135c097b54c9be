"""What a model.py that was written for Triton imports, as Stator provides it."""

from __future__ import annotations

import json
import os
import struct
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray
from stator_channel import Packet, channel, text_bytes, to_json
from stator_config import (
    DATATYPES,
    TRITON_STRING_TO_NUMPY,
    ModelConfig,
    datatype_of,
    get_input_config_by_name,
    get_output_config_by_name,
    numpy_to_triton_type,
    triton_string_to_numpy,
    triton_to_numpy_type,
    using_decoupled_model_transaction_policy,
)

if TYPE_CHECKING:
    from collections.abc import Awaitable

__all__ = [
    "TRITONSERVER_MEMORY_CPU",
    "TRITONSERVER_MEMORY_GPU",
    "TRITON_STRING_TO_NUMPY",
    "InferenceRequest",
    "InferenceResponse",
    "Logger",
    "ModelConfig",
    "PreferredMemory",
    "Tensor",
    "TritonError",
    "TritonModelException",
    "deserialize_bytes_tensor",
    "get_input_config_by_name",
    "get_input_tensor_by_name",
    "get_model_dir",
    "get_output_config_by_name",
    "get_output_tensor_by_name",
    "is_model_ready",
    "numpy_to_triton_type",
    "serialize_byte_tensor",
    "triton_string_to_numpy",
    "triton_to_numpy_type",
    "using_decoupled_model_transaction_policy",
]

TRITONSERVER_MEMORY_CPU = 0
TRITONSERVER_MEMORY_GPU = 2
_DLPACK_CPU = (1, 0)


class TritonModelException(Exception):  # noqa: N818
    def message(self) -> str:
        return str(self)


class TritonError:
    # The numbers are gRPC's.
    CANCELLED = 1
    UNKNOWN = 2
    INVALID_ARG = 3
    NOT_FOUND = 5
    ALREADY_EXISTS = 6
    UNSUPPORTED = 12
    INTERNAL = 13
    UNAVAILABLE = 14

    def __init__(self, message: object, code: int = INTERNAL) -> None:
        self._message = str(message)
        self._code = int(code)

    def message(self) -> str:
        return self._message

    def code(self) -> int:
        return self._code


class _Capsule:
    """Gives a bare DLPack capsule the methods that numpy asks for."""

    def __init__(self, capsule: object) -> None:
        self._capsule = capsule

    def __dlpack__(self, **_: object) -> object:
        return self._capsule

    def __dlpack_device__(self) -> tuple[int, int]:
        return _DLPACK_CPU


class Tensor:
    __slots__ = ("_array", "_datatype", "_name")

    def __init__(self, name: str, numpy_array: NDArray[Any]) -> None:
        array = np.asarray(numpy_array)
        datatype = datatype_of(array.dtype)
        if datatype is None:
            raise TritonModelException(f"tensor {name!r}: no datatype is numpy's {array.dtype}")
        self._name, self._datatype, self._array = str(name), datatype, array

    @classmethod
    def from_packet(cls, packet: Packet, entry: Sequence[Any]) -> Tensor:
        tensor = cls.__new__(cls)
        tensor._name, tensor._datatype, shape, offset, size = entry
        tensor._array = packet.array(tensor._datatype, shape, offset, size)
        return tensor

    def parts(self) -> tuple[str, str, NDArray[Any]]:
        """As a PacketWriter takes them."""
        return self._name, self._datatype, self._array

    @classmethod
    def from_dlpack(cls, name: str, dlpack_tensor: Any) -> Tensor:
        is_capsule = not hasattr(dlpack_tensor, "__dlpack__")
        source: Any = _Capsule(dlpack_tensor) if is_capsule else dlpack_tensor
        return cls(name, np.from_dlpack(source))

    def name(self) -> str:
        return self._name

    def shape(self) -> list[int]:
        return list(self._array.shape)

    def triton_dtype(self) -> int:
        return DATATYPES.index(self._datatype) + 1

    def is_cpu(self) -> bool:
        return True

    def as_numpy(self) -> NDArray[Any]:
        if self._datatype == "BF16":
            raise TritonModelException(f"tensor {self._name!r} is BF16, which numpy lacks")
        return self._array

    def to_dlpack(self) -> object:
        return self.__dlpack__()

    def __dlpack__(self, **options: Any) -> object:
        return self.as_numpy().__dlpack__(**options)

    def __dlpack_device__(self) -> tuple[int, int]:
        return _DLPACK_CPU


class InferenceResponse:
    def __init__(
        self, output_tensors: Iterable[Tensor] | None = None, error: TritonError | str | None = None
    ) -> None:
        self._outputs = list(output_tensors or ())
        for tensor in self._outputs:
            if not isinstance(tensor, Tensor):
                raise TypeError(f"expected a Tensor in output_tensors, found {type(tensor)}")
        self._error = (
            error if error is None or isinstance(error, TritonError) else TritonError(error)
        )

    def output_tensors(self) -> list[Tensor]:
        return self._outputs

    def has_error(self) -> bool:
        return self._error is not None

    def error(self) -> TritonError | None:
        return self._error


class PreferredMemory:
    """Has no effect, since every tensor is on the CPU."""

    def __init__(self, preferred_memory_type: int, preferred_device_id: int = 0) -> None:
        self.preferred_memory_type = preferred_memory_type
        self.preferred_device_id = preferred_device_id


class InferenceRequest:
    """One that execute() is given, or one that it makes of another model."""

    def __init__(
        self,
        request_id: str = "",
        correlation_id: int | str = 0,
        inputs: Iterable[Tensor] = (),
        requested_output_names: Iterable[str] = (),
        model_name: str = "",
        model_version: int = -1,
        flags: int = 0,
        timeout: int = 0,
        preferred_memory: PreferredMemory | None = None,
        trace: object = None,
        parameters: dict[str, Any] | str | None = None,
    ) -> None:
        self._id = request_id
        self._correlation_id = correlation_id
        self._inputs = list(inputs)
        self._outputs = list(requested_output_names)
        self._model = (model_name, str(model_version) if int(model_version) >= 0 else "")
        self._flags = flags
        self._timeout = timeout
        is_json = isinstance(parameters, str)
        self._parameters = str(parameters) if is_json else json.dumps(parameters or {})
        self._place_in_batch: int | None = None

    @classmethod
    def from_packet(cls, packet: Packet, entry: Sequence[Any], place: int) -> InferenceRequest:
        request = cls.__new__(cls)
        request._id, parameters, request._timeout, inputs, request._outputs = entry
        request._inputs = [Tensor.from_packet(packet, each) for each in inputs]
        request._parameters = f"{{{parameters}}}"
        request._correlation_id = request._flags = 0
        request._model = ("", "")
        request._place_in_batch = place
        return request

    def inputs(self) -> list[Tensor]:
        return self._inputs

    def request_id(self) -> str:
        return self._id

    def correlation_id(self) -> int | str:
        return self._correlation_id

    def flags(self) -> int:
        return self._flags

    def set_flags(self, flags: int) -> None:
        self._flags = flags

    def timeout(self) -> int:
        return self._timeout

    def parameters(self) -> str:
        return self._parameters

    def requested_output_names(self) -> set[str]:
        return set(self._outputs)

    def trace(self) -> None:
        """Calls to other models carry the request's traceparent without being told to."""

    def is_cancelled(self) -> bool:
        if self._place_in_batch is None:
            return False
        return _ask({"kind": "is_cancelled", "request": self._place_in_batch})

    def get_response_sender(self) -> None:
        raise TritonModelException("decoupled replies are not implemented")

    def exec(self, decoupled: bool = False) -> InferenceResponse:
        return _response_to(self._send(decoupled))

    def async_exec(self, decoupled: bool = False) -> Awaitable[InferenceResponse]:
        import asyncio  # Slow to import, and few models need it.

        number = self._send(decoupled)
        return asyncio.get_running_loop().run_in_executor(None, _response_to, number)

    def _send(self, decoupled: bool) -> int:
        if decoupled:
            raise TritonModelException("decoupled replies are not implemented")
        head = {
            "kind": "infer",
            "model": str(self._model[0]),
            "version": self._model[1],
            "id": str(self._id),
            "parameters": self._parameters.strip()[1:-1],
            "timeout": int(self._timeout),
            "outputs": list(dict.fromkeys(map(str, self._outputs))),
        }
        return channel().call(head, (tensor.parts() for tensor in self._inputs))


def _response_to(number: int) -> InferenceResponse:
    packet = channel().take(number)
    if error := packet.head.get("error"):
        return InferenceResponse(error=TritonError(error[1], error[0]))
    return InferenceResponse([Tensor.from_packet(packet, each) for each in packet.head["outputs"]])


def _ask(question: dict[str, Any]) -> bool:
    return bool(channel().take(channel().call(question)).head["answer"])


def is_model_ready(model_name: str, model_version: str = "") -> bool:
    return _ask({"kind": "is_ready", "model": str(model_name), "version": str(model_version)})


class Logger:
    """Writes to the server's log."""

    INFO = "info"
    WARNING = "warning"
    ERROR = "error"
    VERBOSE = "verbose"

    @staticmethod
    def log(message: object, level: str = INFO) -> None:
        channel().send(to_json({"kind": "log", "level": str(level), "message": str(message)}))

    @staticmethod
    def log_info(message: object) -> None:
        Logger.log(message, Logger.INFO)

    @staticmethod
    def log_warn(message: object) -> None:
        Logger.log(message, Logger.WARNING)

    @staticmethod
    def log_error(message: object) -> None:
        Logger.log(message, Logger.ERROR)

    @staticmethod
    def log_verbose(message: object) -> None:
        Logger.log(message, Logger.VERBOSE)


def get_input_tensor_by_name(inference_request: InferenceRequest, name: str) -> Tensor | None:
    return _tensor_named(inference_request.inputs(), name)


def get_output_tensor_by_name(inference_response: InferenceResponse, name: str) -> Tensor | None:
    return _tensor_named(inference_response.output_tensors(), name)


def _tensor_named(tensors: Iterable[Tensor], name: str) -> Tensor | None:
    for tensor in tensors:
        if tensor.name() == name:
            return tensor
    return None


def get_model_dir() -> str:
    """The folder of the version that is running."""
    return os.environ["TRITON_MODEL_DIR"]


def serialize_byte_tensor(input_tensor: NDArray[Any]) -> bytes:
    """In the protocol's raw form, where each element follows its length."""
    elements = map(text_bytes, input_tensor.ravel().tolist())
    return b"".join(struct.pack("<I", len(element)) + element for element in elements)


def deserialize_bytes_tensor(encoded_tensor: bytes) -> NDArray[Any]:
    elements = []
    rest = memoryview(encoded_tensor)
    while rest:
        end = 4 + int.from_bytes(rest[:4], "little")
        elements.append(bytes(rest[4:end]))
        rest = rest[end:]
    return np.array(elements, dtype=object)
