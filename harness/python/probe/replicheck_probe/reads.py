"""Values that are read from a GPU together, since each read makes the script wait."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Callable, Generic, NamedTuple, TypeVar, cast

import torch

T = TypeVar("T")

# An evaluation may go on for long with no training step.
MAX_WAITING = 1024


class Later(Generic[T]):
    """A value that may still be on its device. Asking for one reads all that are waiting."""

    def __init__(self) -> None:
        self.result: list[T] = []

    def get(self) -> T:
        if not self.result:
            read_all()
        if not self.result:
            raise ValueError("a value could not be read from its device")
        return self.result[0]

    def __eq__(self, other: object) -> bool:
        return bool(self.get() == now(other))

    def __hash__(self) -> int:
        return hash(self.get())

    def __deepcopy__(self, memo: object) -> Later[T]:
        return self


class _Waiting(NamedTuple):
    value: Later[Any]
    tensors: Sequence[Any]
    convert: Callable[[list[Any]], Any]


_waiting: list[_Waiting] = []


def ready(value: T) -> Later[T]:
    result: Later[T] = Later()
    result.result.append(value)
    return result


def later(tensors: Sequence[Any], convert: Callable[[list[Any]], T]) -> Later[T]:
    """`convert` gets the tensors on the CPU. They must be small, and must not change meanwhile."""
    if all(map(is_on_host, tensors)):
        return ready(convert(list(tensors)))
    return _wait(tensors, convert)


def combined(function: Callable[..., T], *parts: Any) -> Later[T]:
    """The function of the parts' values. A part need not be a `Later`."""
    if all(part.result for part in parts if isinstance(part, Later)):
        return ready(function(*map(now, parts)))
    return _wait((), lambda _: function(*map(now, parts)))


def now(value: Later[T] | T) -> T:
    return cast("T", value.get() if isinstance(value, Later) else value)


def is_waiting() -> bool:
    return bool(_waiting)


def forget() -> None:
    """A forked process cannot use its parent's device."""
    _waiting.clear()


def read_all() -> None:
    """With one copy from each device."""
    try:
        _read(_waiting.copy())
    finally:
        _waiting.clear()


def _read(waiting: list[_Waiting]) -> None:
    by_device: dict[Any, list[Any]] = {}
    for _, tensors, _ in waiting:
        for tensor in tensors:
            if not is_on_host(tensor):
                by_device.setdefault(tensor.device, []).append(tensor)
    copies: dict[int, Any] = {}
    for tensors in by_device.values():
        pieces = [tensor.contiguous().view(-1).view(torch.uint8) for tensor in tensors]
        joined = to_host(torch.cat(pieces))
        for tensor, piece in zip(tensors, joined.split([len(piece) for piece in pieces])):
            # The clone is aligned for the wider type.
            copies[id(tensor)] = piece.clone().view(tensor.dtype).view(tensor.shape)
    for value, tensors, convert in waiting:
        value.result.append(convert([copies.get(id(tensor), tensor) for tensor in tensors]))


def is_on_host(tensor: Any) -> bool:
    return bool(tensor.is_cpu or not tensor.numel())


def to_host(tensor: Any) -> Any:
    return tensor.cpu()


def _wait(tensors: Sequence[Any], convert: Callable[[list[Any]], T]) -> Later[T]:
    if len(_waiting) >= MAX_WAITING:
        read_all()
    value: Later[T] = Later()
    _waiting.append(_Waiting(value, tensors, convert))
    return value
