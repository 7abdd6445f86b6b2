"""Sizes that depend on the batch, and where a tensor keeps its samples."""

from __future__ import annotations

import functools
from typing import Any, NamedTuple, Sequence

import torch
from torch import Tensor

from .refusal import MIXES_SAMPLES, Refusal

SYMBOLIC = (torch.SymInt, torch.SymFloat, torch.SymBool)

# The two batch sizes at which sizes and constants are computed.
PROBES = (2, 7)


class Place(NamedTuple):
    """PyTorch's `axis` is `[outer][samples][inner]`, flattened.

    `inner` is None where the value does not change along the axis, so that any is right.
    """

    axis: int
    inner: int | None

    def moved(self, by: int) -> Place:
        return Place(self.axis + by, self.inner)


class Size:
    """A number that is a function of the batch's size. It has no arithmetic, on purpose."""

    def __init__(self, expression: Any) -> None:
        self.expression = expression

    def at(self, samples: int) -> Any:
        return evaluate(self.expression, samples)

    def per_sample(self) -> int:
        """The `n` of a size that is `n` for each sample."""
        one: int = self.at(1)
        if any(self.at(samples) != samples * one for samples in (*PROBES, 1000)):
            raise Refusal(MIXES_SAMPLES)
        return one


@functools.lru_cache(maxsize=None)
def evaluate(expression: Any, samples: int) -> Any:
    # Every symbol that begins with `s` is axis 0 of an input. The others come from data.
    if any(not symbol.name.startswith("s") for symbol in expression.free_symbols):
        raise Refusal("a size or a Python number depends on the values in a tensor")
    number = expression.subs(dict.fromkeys(expression.free_symbols, samples))
    if number.is_Boolean:
        return bool(number)
    return int(number) if number.is_Integer else float(number)


def plain(number: Any) -> Any:
    """A symbolic number as a `Size` or a Python number. Anything else is left as it is."""
    if not isinstance(number, SYMBOLIC):
        return number
    size = Size(number.node.expr)
    return size if size.expression.free_symbols else size.at(1)


def at(number: Any, samples: int) -> Any:
    return number.at(samples) if isinstance(number, Size) else number


def one_sample(sizes: Sequence[Any]) -> tuple[tuple[int, ...], Place | None]:
    """The shape for a batch of one, and the axis that grows with the batch."""
    sizes = [plain(size) for size in sizes]
    shape = tuple(size.per_sample() if isinstance(size, Size) else size for size in sizes)
    axes = [axis for axis, size in enumerate(sizes) if isinstance(size, Size)]
    if len(axes) > 1:
        raise Refusal(MIXES_SAMPLES)
    return shape, Place(axes[0], 1 if shape[axes[0]] == 1 else None) if axes else None


def by_sample(tensor: Tensor, place: Place | None, samples: int) -> Tensor:
    """Each sample's part of a batch's tensor, along a new axis 0."""
    if place is None:
        return tensor.expand(samples, *tensor.shape)
    axis, inner = place.axis, place.inner or tensor.shape[place.axis] // samples
    parts = tensor.unflatten(axis, (-1, samples, inner)).movedim(axis + 1, 0)
    return parts.flatten(axis + 1, axis + 2)
