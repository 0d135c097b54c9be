"""Packets to and from the server. ../packet.h has their layout."""

from __future__ import annotations

import functools
import itertools
import json
import mmap
import os
import socket
import struct
import threading
from collections.abc import Iterable
from json.encoder import encode_basestring
from typing import Any

import numpy as np
from numpy.typing import NDArray

SOCKET_DESCRIPTOR = 3
MAX_DATAGRAM_BYTES = 64 << 10
TENSOR_ALIGNMENT = 64
HEAD_SIZE = struct.Struct("<Q")
DESCRIPTOR = struct.Struct("i")
RIDER_BYTES = socket.CMSG_SPACE(DESCRIPTOR.size)

# numpy has no BF16, so that travels as its bits.
NUMPY_TYPES: dict[str, np.dtype[Any]] = {
    "BF16": np.dtype("uint16"),
    "BOOL": np.dtype("bool"),
    "BYTES": np.dtype("object"),
    **{f"FP{bits}": np.dtype(f"float{bits}") for bits in (16, 32, 64)},
    **{f"INT{bits}": np.dtype(f"int{bits}") for bits in (8, 16, 32, 64)},
    **{f"UINT{bits}": np.dtype(f"uint{bits}") for bits in (8, 16, 32, 64)},
}

to_json = json.JSONEncoder(separators=(",", ":"), ensure_ascii=False, check_circular=False).encode
_from_json = json.JSONDecoder().raw_decode


def text_bytes(element: object) -> bytes:
    return element if isinstance(element, bytes) else str(element).encode()


class Packet:
    __slots__ = ("body", "head")

    def __init__(self, body: bytearray | mmap.mmap) -> None:
        end = len(body) - HEAD_SIZE.size
        start = end - HEAD_SIZE.unpack_from(body, end)[0]
        self.head: dict[str, Any] = _from_json(body[start:end].decode())[0]
        self.body = body

    def array(self, datatype: str, shape: list[int], offset: int, size: int) -> NDArray[Any]:
        """Shares the packet's memory, which is this process's to keep and to write to."""
        if datatype != "BYTES":
            return np.ndarray(shape, NUMPY_TYPES[datatype], self.body, offset)
        strings = np.empty(shape, object)
        ends = np.frombuffer(self.body, "<u8", strings.size, offset)
        text = bytes(self.body[offset + ends.nbytes : offset + size])
        bounds = [0, *ends.tolist()]
        strings.reshape(-1)[:] = [text[bounds[i] : bounds[i + 1]] for i in range(strings.size)]
        return strings


class PacketWriter:
    __slots__ = ("pieces", "size")

    def __init__(self) -> None:
        self.pieces: list[Any] = []
        self.size = 0

    def add(self, name: str, datatype: str, array: NDArray[Any]) -> str:
        """Returns the tensor's entry as JSON, which an encoder takes several times as long over."""
        data: bytes | NDArray[Any]
        if datatype == "BYTES":
            strings = [text_bytes(element) for element in array.ravel().tolist()]
            ends = np.fromiter(itertools.accumulate(map(len, strings)), "<u8", len(strings))
            data = b"".join([ends.tobytes(), *strings])
        elif array.nbytes <= MAX_DATAGRAM_BYTES:
            data = array.tobytes()
        else:
            data = array.ravel().view(np.uint8)
        entry = f'[{encode_basestring(name)},"{datatype}",{[*array.shape]},{self.size},{len(data)}]'
        padding = -len(data) % TENSOR_ALIGNMENT
        self.pieces += (data, bytes(padding))
        self.size += len(data) + padding
        return entry


class Channel:
    """Thread-safe. Whichever thread is waiting reads, and keeps for the others what is theirs."""

    def __init__(self) -> None:
        self._socket = socket.socket(fileno=SOCKET_DESCRIPTOR)
        self._socket.set_inheritable(False)
        self._numbers = itertools.count(1)
        self._lock = threading.Lock()
        self._arrived = threading.Condition(self._lock)
        self._inbox: dict[int | None, Packet] = {}
        self._is_reading = False
        self._received = bytearray(MAX_DATAGRAM_BYTES)  # The reading thread's.
        self._is_shared = False  # Whether a second thread has ever waited.

    def send(self, head: str, tensors: PacketWriter | None = None) -> None:
        text = head.encode("utf-8", "replace")
        tensors = tensors or PacketWriter()
        pieces = [*tensors.pieces, text, HEAD_SIZE.pack(len(text))]
        if tensors.size + len(text) + HEAD_SIZE.size <= MAX_DATAGRAM_BYTES:
            self._socket.send(b"".join(pieces))
            return
        descriptor = os.memfd_create("stator-packet", os.MFD_CLOEXEC | os.MFD_ALLOW_SEALING)
        with os.fdopen(descriptor, "wb") as memory:
            memory.writelines(pieces)
            memory.flush()
            socket.send_fds(self._socket, [b"-"], [descriptor])

    def call(
        self, head: dict[str, Any], inputs: Iterable[tuple[str, str, NDArray[Any]]] = ()
    ) -> int:
        """Sends a question, and returns the number to take() its answer by."""
        number, writer = next(self._numbers), PacketWriter()
        entries = ",".join(writer.add(*tensor) for tensor in inputs)
        self.send(f'{{"call":{number},"inputs":[{entries}],{to_json(head)[1:]}', writer)
        return number

    def take(self, number: int | None) -> Packet:
        """Waits for an answer, or with None for the server's next command."""
        with self._lock:
            while number not in self._inbox:
                if self._is_reading:
                    self._is_shared = True
                    self._arrived.wait()
                    continue
                self._is_reading = True
                self._lock.release()
                try:
                    packet = self._read()
                finally:
                    self._lock.acquire()
                    self._is_reading = False
                    if self._is_shared:
                        self._arrived.notify_all()
                self._inbox[packet.head.get("call")] = packet
            return self._inbox.pop(number)

    def _read(self) -> Packet:
        size, riders, _, _ = self._socket.recvmsg_into(
            (self._received,), RIDER_BYTES, socket.MSG_CMSG_CLOEXEC
        )
        if not size:
            os._exit(0)  # The server has gone.
        if not riders:
            return Packet(self._received[:size])
        with os.fdopen(DESCRIPTOR.unpack(riders[0][2])[0], "r+b", buffering=0) as memory:
            return Packet(mmap.mmap(memory.fileno(), 0))


@functools.cache
def channel() -> Channel:
    """Made on first use, so that a process which the model starts can import these modules."""
    return Channel()
