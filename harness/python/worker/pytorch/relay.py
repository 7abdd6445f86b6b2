"""Sends each rank its part of a call, and gathers the answers.

Every machine runs the same replicheck command, which connects to the machine's first rank.
All of them get every answer, so all print the same report.
"""

from __future__ import annotations

import hashlib
import os
from datetime import timedelta
from typing import Callable

import torch
from torch import distributed

from worker.wire import Connection

# replicheck times the calls. A rank may sit idle for any length of time between them.
IDLE_TIMEOUT = timedelta(days=20)


def relay(answer: Callable[[bytearray], bytearray]) -> None:
    distributed.init_process_group("gloo", timeout=IDLE_TIMEOUT)
    rank, size = distributed.get_rank(), distributed.get_world_size()
    has_connection = torch.zeros(size, dtype=torch.int32)
    has_connection[rank] = os.environ["LOCAL_RANK"] == "0"
    distributed.all_reduce(has_connection)
    connection = Connection(size) if has_connection[rank] else None
    others = [other for other in range(1, size) if has_connection[other]]
    while True:
        if connection is None:
            _send(answer(_receive(0)), 0)
        elif rank == 0:
            connection.send(_lead(connection.receive(), others, answer))
        else:
            connection.send(_follow(connection.receive(), rank, answer))


def _lead(
    frames: list[bytearray], others: list[int], answer: Callable[[bytearray], bytearray]
) -> list[bytearray]:
    if any(_receive(other) != _digest(frames) for other in others):
        raise RuntimeError(
            "the machines ask for different things: give each the same command, the same files "
            "and the same version of replicheck"
        )
    for rank in range(1, len(frames)):
        _send(frames[rank], rank)
    answers = [answer(frames[0])] + [_receive(rank) for rank in range(1, len(frames))]
    for other in others:
        for frame in answers:
            _send(frame, other)
    return answers


def _follow(
    frames: list[bytearray], rank: int, answer: Callable[[bytearray], bytearray]
) -> list[bytearray]:
    _send(_digest(frames), 0)
    if rank < len(frames):
        _send(answer(_receive(0)), 0)
    return [_receive(0) for _ in frames]


def _digest(frames: list[bytearray]) -> bytearray:
    return bytearray().join(hashlib.sha256(frame).digest() for frame in frames)


def _send(frame: bytearray, rank: int) -> None:
    distributed.send(torch.tensor([len(frame)]), rank)
    distributed.send(torch.frombuffer(frame, dtype=torch.uint8), rank)


def _receive(rank: int) -> bytearray:
    size = torch.tensor([0])
    distributed.recv(size, rank)
    frame = bytearray(int(size))
    distributed.recv(torch.frombuffer(frame, dtype=torch.uint8), rank)
    return frame
