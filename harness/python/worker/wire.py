"""The connection to replicheck, and its messages. The other end is `engine/framework/wire.rs`."""

from __future__ import annotations

import json
import os
import socket
from dataclasses import dataclass
from typing import Any, Dict

Message = Dict[str, Any]


@dataclass(frozen=True)
class Array:
    """A tensor's type as replicheck names it, its shape, and its elements."""

    dtype: str
    shape: list[int]
    data: bytes | bytearray


def _number(value: int) -> bytes:
    return value.to_bytes(8, "little")


def encode(message: Message) -> bytearray:
    """The JSON's length, the JSON, and the elements of the arrays that it points at."""
    elements = bytearray()

    def place(array: Array) -> Message:
        start = len(elements)
        elements.extend(array.data)
        return {"$array": [array.dtype, array.shape, start, len(elements)]}

    text = json.dumps(message, default=place).encode()
    return bytearray(_number(len(text)) + text) + elements


def decode(frame: bytearray) -> Message:
    base = 8 + int.from_bytes(frame[:8], "little")

    def fetch(fields: Message) -> Message | Array:
        if not isinstance(fields.get("$array"), list):
            return fields
        dtype, shape, start, end = fields["$array"]
        return Array(dtype, shape, frame[base + start : base + end])

    message: Message = json.loads(frame[8:base], object_hook=fetch)
    return message


class Connection:
    """Each way it carries a list of frames, one for each process that takes part in a call."""

    def __init__(self, processes: int) -> None:
        port, secret = os.environ["REPLICHECK_CONNECTION"].split()
        connection = socket.create_connection(("127.0.0.1", int(port)))
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._stream = connection.makefile("rwb")
        self._stream.write(secret.encode() + _number(processes))
        self._stream.flush()

    def receive(self) -> list[bytearray]:
        return [self._read(self._number()) for _ in range(self._number())]

    def send(self, frames: list[bytearray]) -> None:
        self._stream.write(_number(len(frames)))
        for frame in frames:
            self._stream.write(_number(len(frame)))
            self._stream.write(frame)
        self._stream.flush()

    def _number(self) -> int:
        return int.from_bytes(self._read(8), "little")

    def _read(self, size: int) -> bytearray:
        data = bytearray(size)
        if self._stream.readinto(data) < size:
            raise EOFError("replicheck has closed the connection")
        return data
