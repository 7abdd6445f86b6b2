"""The graph's operations along axes. Each one follows the batch, or refuses to mix its samples."""

from __future__ import annotations

import dataclasses
import math
from typing import Any, Sequence

import torch

from .batch_axis import Place
from .nodes import make
from .refusal import MIXES_SAMPLES, Refusal
from .value import Value, batch_sum, common_place, full, of_tensor, trim

# Positions are float32 in the graph.
MAX_POSITION = 2**24


def reshape(x: Value, shape: Sequence[int], batch_axis: int | None) -> Value:
    """`batch_axis` is the axis of `shape` that grows with the batch."""
    place = None
    if x.place is not None:
        if batch_axis is None:
            raise Refusal(MIXES_SAMPLES)
        axis, inner = x.place
        stride = (inner or x.shape[axis]) * math.prod(x.shape[axis + 1 :])
        new_inner, rest = divmod(stride, math.prod(shape[batch_axis + 1 :]))
        if rest or shape[batch_axis] % new_inner:
            raise Refusal(MIXES_SAMPLES)
        stays_free = inner is None and new_inner == shape[batch_axis] == x.shape[axis]
        place = Place(batch_axis, None if stays_free else new_inner)
    return dataclasses.replace(x, shape=tuple(shape), place=place)


def regroup(x: Value, start: int, stop: int, sizes: Sequence[int]) -> Value:
    """Replaces the axes from `start` up to `stop` by axes of `sizes`."""
    axis = None if x.place is None else x.place.axis
    if axis is not None and axis >= stop:
        axis += len(sizes) - (stop - start)
    elif axis is not None and axis >= start:
        axis = start if len(sizes) == 1 else None
    return reshape(x, (*x.shape[:start], *sizes, *x.shape[stop:]), axis)


def merge(x: Value, start: int, stop: int) -> Value:
    return regroup(x, start, stop, [math.prod(x.shape[start:stop])])


def unsqueeze(x: Value, dim: int) -> Value:
    axis = dim % (x.rank + 1)
    return regroup(x, axis, axis, [1])


def squeeze(x: Value, *dims: int) -> Value:
    for axis in sorted(map(x.axis, dims), reverse=True):
        x = regroup(x, axis, axis + 1, [])
    return x


def with_trailing(x: Value, count: int) -> Value:
    """Adds axes of size 1 at the end, as for a vector that is broadcast along channels."""
    return regroup(x, x.rank, x.rank, [1] * count)


def permute(x: Value, dims: Sequence[int]) -> Value:
    order = [x.axis(dim) for dim in dims]
    place = x.place and Place(order.index(x.place.axis), x.place.inner)
    result = dataclasses.replace(x, shape=tuple(x.shape[axis] for axis in order), place=place)
    # The node leaves out axes of size 1, and joins neighbours that stay together.
    kept = [axis for axis in range(x.rank) if x.shape[axis] > 1]
    runs: list[list[int]] = []
    for axis in (axis for axis in order if axis in kept):
        if runs and kept.index(axis) == kept.index(runs[-1][-1]) + 1:
            runs[-1].append(axis)
        else:
            runs.append([axis])
    if len(runs) < 2:
        return result
    before = [math.prod(x.shape[axis] for axis in run) for run in sorted(runs)]
    axes = [sorted(runs).index(run) for run in runs]
    source = x.node.reshaped(before)
    if source.op == "permute":
        source, axes = source.operands[0], [source.settings["axes"][axis] for axis in axes]
    if axes != sorted(axes):
        source = make("permute", [source], [source.shape[axis] for axis in axes], axes=axes)
    return dataclasses.replace(result, node=source)


def move(x: Value, source: int, destination: int) -> Value:
    order = [axis for axis in range(x.rank) if axis != x.axis(source)]
    order.insert(x.axis(destination), x.axis(source))
    return permute(x, order)


def transpose(x: Value, first: int = -2, second: int = -1) -> Value:
    order = list(range(x.rank))
    if order:
        order[first], order[second] = order[second], order[first]
    return permute(x, order)


def expand(x: Value, shape: Sequence[int]) -> Value:
    place, node = common_place([x], len(shape)), x.node
    if x.size != math.prod(shape):
        padded = (1,) * (len(shape) - x.rank) + x.shape
        before, after = zip(*(pair for pair in zip(padded, shape) if pair[1] > 1))
        node = make("expand", [node.reshaped(before)], after)
    return Value(node, tuple(shape), place, x.dtype)


def resized(shape: Sequence[int], axis: int, *sizes: int) -> tuple[int, ...]:
    return (*shape[:axis], *sizes, *shape[axis + 1 :])


def narrow(x: Value, dim: int, start: int, length: int) -> Value:
    axis = x.axis(dim)
    if length == x.shape[axis]:
        return x
    x.within_sample(axis)
    shape, source = resized(x.shape, axis, length), x.trimmed(x.rank - axis)
    dropped = x.rank - len(source.shape)
    node = make("slice", [source], shape[dropped:], axis=axis - dropped, start=start)
    return Value(node, shape, x.place, x.dtype)


def select(x: Value, dim: int, index: int) -> Value:
    return squeeze(narrow(x, dim, index % x.shape[dim], 1), dim)


def concat(parts: Sequence[Value], dim: int) -> Value:
    """Along the batch's axis, the parts follow each other in `outer`."""
    parts = [part for part in parts if part.size]
    first = parts[0]
    if len(parts) == 1:
        return first
    axis, place = first.axis(dim), common_place(parts, first.rank)
    if place is not None and place.axis == axis:
        place = Place(axis, place.inner or 1)
        if any(x.place is None or x.shape[axis] % (place.inner or 1) for x in parts):
            raise Refusal(MIXES_SAMPLES)
    shape = resized(first.shape, axis, sum(part.shape[axis] for part in parts))
    stored = trim(shape, first.rank - axis)
    dropped = first.rank - len(stored)
    nodes = [part.node.reshaped(part.shape[dropped:]) for part in parts]
    return Value(make("concat", nodes, stored, axis=axis - dropped), shape, place)


def stack(parts: Sequence[Value], dim: int) -> Value:
    return concat([unsqueeze(part, dim) for part in parts], dim)


def pad(x: Value, dim: int, before: int, after: int, number: float = 0.0) -> Value:
    """A negative amount cuts elements off."""
    if not before and not after:
        return x
    x.within_sample(dim)
    axis = x.axis(dim)
    x = narrow(x, axis, max(-before, 0), x.shape[axis] + min(before, 0) + min(after, 0))
    first, last = (full(resized(x.shape, axis, max(n, 0)), number) for n in (before, after))
    return concat([first, x, last], axis)


def take(x: Value, dim: int, indices: Value) -> Value:
    """Replaces an axis by the axes of `indices`."""
    axis = x.axis(dim)
    x.within_sample(axis)
    if x.place is not None and indices.place is not None:
        raise Refusal(MIXES_SAMPLES)
    if x.shape[axis] > MAX_POSITION:
        raise Refusal(f"it picks among more than {MAX_POSITION} elements of one sample")
    place = indices.place and indices.place.moved(axis)
    if x.place is not None:
        place = x.place.moved(indices.rank - 1 if x.place.axis > axis else 0)
    source, positions = x.trimmed(x.rank - axis), indices.trimmed(1)
    own_axis = axis - (x.rank - len(source.shape))
    stored = resized(source.shape, own_axis, *positions.shape)
    node = make("take", [source, positions], stored, axis=own_axis)
    return Value(node, resized(x.shape, axis, *indices.shape), place)


def take_fixed(x: Value, dim: int, indices: Any) -> Value:
    """`take` with a tensor or a list of positions."""
    indices = torch.as_tensor(indices)
    first = int(indices.flatten()[0])
    if indices.flatten().equal(torch.arange(first, first + indices.numel())):
        part, axis = narrow(x, dim, first, indices.numel()), x.axis(dim)
        return regroup(part, axis, axis + 1, indices.shape)
    return take(x, dim, of_tensor(indices))


def flat(x: Value) -> Value:
    """One sample's elements in a row. The caller follows the batch."""
    return Value(x.node, (x.size,))


def windows(x: Value, dim: int, count: int, size: int, stride: int, dilation: int = 1) -> Value:
    """Replaces an axis by two: `count` windows, and the `size` elements of each."""
    return take_fixed(x, dim, torch.arange(count)[:, None] * stride + torch.arange(size) * dilation)


def total(x: Value, dims: Sequence[int]) -> Value:
    """The summed axes stay, with size 1."""
    axes = sorted({x.axis(dim) for dim in dims}) if x.rank else []
    shape = tuple(1 if axis in axes else size for axis, size in enumerate(x.shape))
    node = x.node
    if shape != x.shape:
        source = x.trimmed()
        dropped = x.rank - len(source.shape)
        summed = [axis - dropped for axis in axes if x.shape[axis] > 1]
        node = make("sum", [source], shape[dropped:], axes=summed)
    result = Value(node, shape, x.place)
    return batch_sum(result) if x.has_batch_on(*axes) else result


def count(x: Value, dims: Sequence[int]) -> Value | float:
    """How many elements `total` adds up."""
    own = math.prod(x.shape[dim] for dim in dims)
    return batch_sum(full((), own)) if x.has_batch_on(*dims) else own


def mean(x: Value, dims: Sequence[int]) -> Value:
    return total(x, dims) / count(x, dims)


def along(op: str, x: Value, dim: int, **settings: Any) -> Value:
    """One of the operations over the last axis, over any axis."""
    x.within_sample(dim)
    if not x.rank:
        return squeeze(along(op, unsqueeze(x, 0), 0, **settings), 0)
    rows = move(x, dim, -1)
    shape = (*rows.shape[:-1], 1) if op in ("max", "argmax") else rows.shape
    source = rows.trimmed(1)
    node = make(op, [source], shape[-len(source.shape) :], **settings)
    return move(Value(node, shape, rows.place), -1, dim)


def positions(x: Value, dim: int) -> Value:
    """0, 1, 2 and so on along an axis of `x`, to be broadcast with it."""
    x.within_sample(dim)
    return with_trailing(of_tensor(torch.arange(x.shape[dim])), x.rank - 1 - x.axis(dim))
