"""Operators that only move, copy or convert elements."""

from __future__ import annotations

import itertools
from typing import Any, Sequence

import torch
import torch.nn.functional as F

from .. import axes
from ..batch_axis import PROBES, Place, Size, at, one_sample
from ..nodes import Level
from ..refusal import MIXES_SAMPLES, Refusal
from ..value import Operand, Value, as_value, of_tensor, where
from .arithmetic import is_true, truncate
from .table import Call, rule, rules

rules(
    {
        "alias clone contiguous lift_fresh lift_fresh_copy": lambda x, *_, **__: x,
        "resolve_conj resolve_neg positive": lambda x: x,
        "detach": Value.detach,
        "permute": axes.permute,
        "transpose swapaxes swapdims": axes.transpose,
        "t numpy_T": lambda x: axes.permute(x, range(x.rank)[::-1]),
        "mT": axes.transpose,
        "cat concat concatenate": lambda parts, dim=0: axes.concat(parts, dim),
        "stack": lambda parts, dim=0: axes.stack(parts, dim),
        "unbind": lambda x, dim=0: [axes.select(x, dim, i) for i in range(x.shape[dim])],
    }
)


@rule("view _unsafe_view reshape view_as reshape_as flatten unflatten ravel", call=True)
@rule("squeeze unsqueeze", call=True)
def reshape(call: Call, x: Value, *_: Any, **__: Any) -> Value:
    if call.result.dtype != x.dtype:
        raise Refusal("it reads the bits of one type as another")
    shape, place = call.layout()
    return axes.reshape(x, shape, None if place is None else place.axis)


@rule("expand expand_as broadcast_to", call=True)
def expand(call: Call, x: Value, *_: Any, **__: Any) -> Value:
    return axes.expand(x, call.shape)


@rule("broadcast_tensors", call=True)
def broadcast_tensors(call: Call, parts: Sequence[Value]) -> list[Value]:
    return [axes.expand(part, call.shape) for part in parts]


@rule("to _to_copy type_as", call=True)
def convert(call: Call, x: Value, *_: Any, **__: Any) -> Value:
    dtype = call.result.dtype
    if dtype.is_complex:
        raise Refusal("complex numbers are not supported")
    if dtype == torch.bool:
        return is_true(x)
    return truncate(x) if x.dtype.is_floating_point and not dtype.is_floating_point else x


@rule("copy fill full_like", call=True)
def copy(call: Call, _: Value, source: Operand, *__: Any, **___: Any) -> Value:
    return axes.expand(convert(call, as_value(source)), call.shape)


@rule("full", call=True)
def full(call: Call, _: Any, number: Operand, **__: Any) -> Value:
    return axes.expand(as_value(number), call.shape)


@rule("scalar_tensor")
def scalar_tensor(number: Operand, **_: Any) -> Value:
    return as_value(number)


@rule("slice")
def sliced(x: Value, dim: int = 0, start: Any = None, end: Any = None, step: int = 1) -> Value:
    size = x.shape[dim]
    if not x.has_batch_on(dim):
        if isinstance(start, Size) or isinstance(end, Size):
            raise Refusal("the part that it takes depends on the batch's size")
        chosen = range(size)[start:end:step]
        return axes.take_fixed(x, dim, list(chosen))
    # Whole blocks of `[outer][samples][inner]` can be taken, as after joining two batches.
    ranges = [range(size * n)[at(start, n) : at(end, n) : step] for n in (1, *PROBES, 10**6)]
    own, inner = ranges[0], (x.place and x.place.inner) or 1
    scaled = [range(own.start * n, own.stop * n) for n in (1, *PROBES, 10**6)]
    if ranges != scaled or own.start % inner or own.stop % inner:
        raise Refusal(MIXES_SAMPLES)
    return axes.narrow(x.placed(None), dim, own.start, len(own)).placed(x.place)


@rule("narrow")
def narrow(x: Value, dim: int, start: int, length: int) -> Value:
    return sliced(x, dim, start, start + length or None)


@rule("select")
def select(x: Value, dim: int, index: int) -> Value:
    if x.has_batch_on(dim) and x.shape[dim] == 1 and x.node.level < Level.SAMPLE:
        x = x.placed(None)  # All the samples have the same value.
    return axes.select(x, dim, index)


@rule("split split_with_sizes chunk unsafe_split unsafe_chunk tensor_split", call=True)
def split(call: Call, x: Value, _: Any, dim: int = 0) -> list[Value]:
    layouts = [one_sample(part.shape) for part in call.result]
    sizes = [shape[dim] for shape, _ in layouts]
    if x.has_batch_on(dim):
        # One part, as of `x.split(128)`, would be several in a larger batch.
        if len(layouts) == 1:
            raise Refusal("what it does depends on the size of the batch")
        inner = (x.place and x.place.inner) or 1
        if any(place is None or shape[dim] % inner for shape, place in layouts):
            raise Refusal(MIXES_SAMPLES)
    starts = itertools.accumulate([0, *sizes])
    parts = (axes.narrow(x.placed(None), dim, *part) for part in zip(starts, sizes))
    return [part.placed(x.place) for part in parts]


@rule("repeat", call=True)
def repeat(call: Call, x: Value, times: Sequence[Any]) -> Value:
    x = axes.regroup(x, 0, 0, [1] * (len(times) - x.rank))
    place = x.place
    for axis, count in enumerate(times):
        if isinstance(count, Size):
            place = Place(axis, x.shape[axis])
        copies = axes.unsqueeze(x.placed(None), axis)
        copies = axes.expand(copies, axes.resized(copies.shape, axis, at(count, 1)))
        x = axes.merge(copies, axis, axis + 2)
    return x.placed(place)


@rule("flip")
def flip(x: Value, dims: Sequence[int]) -> Value:
    x.within_sample(*dims)
    for dim in dims:
        x = axes.take_fixed(x, dim, torch.arange(x.shape[dim]).flip(0))
    return x


@rule("roll")
def roll(x: Value, shifts: Sequence[int], dims: Sequence[int] = ()) -> Value:
    if not dims:
        return axes.reshape(roll(axes.merge(x, 0, x.rank), shifts, [0]), x.shape, None)
    x.within_sample(*dims)
    for shift, dim in zip(shifts, dims):
        size = x.shape[dim]
        if shift % size:
            cut = -shift % size
            x = axes.concat(
                [axes.narrow(x, dim, cut, size - cut), axes.narrow(x, dim, 0, cut)], dim
            )
    return x


@rule("unfold")
def unfold(x: Value, dim: int, size: int, step: int) -> Value:
    x.within_sample(dim)
    parts = axes.windows(x, dim, (x.shape[dim] - size) // step + 1, size, step)
    return axes.move(parts, x.axis(dim) + 1, -1)


@rule("diagonal")
def diagonal(x: Value, offset: int = 0, dim1: int = 0, dim2: int = 1) -> Value:
    x.within_sample(dim1, dim2)
    pair = [x.axis(dim1), x.axis(dim2)]
    x = axes.permute(x, [axis for axis in range(x.rank) if axis not in pair] + pair)
    chosen = torch.arange(x.shape[-2] * x.shape[-1]).view(x.shape[-2:]).diagonal(offset)
    return axes.take_fixed(axes.merge(x, x.rank - 2, x.rank), -1, chosen)


@rule("tril triu", call=True)
def triangle(call: Call, x: Value, diagonal: int = 0) -> Value:
    x.within_sample(-2, -1)
    return where(of_tensor(call.op(torch.ones(x.shape[-2:]), diagonal)), x, 0)


@rule("pad")
def pad(
    x: Value, amounts: Sequence[int], mode: str = "constant", value: float | None = None
) -> Value:
    for back, (before, after) in enumerate(zip(amounts[::2], amounts[1::2])):
        dim = -1 - back
        if mode == "constant":
            x = axes.pad(x, dim, before, after, value or 0.0)
        elif before or after:
            row = torch.arange(x.shape[dim], dtype=torch.float64)[None, None]
            x = axes.take_fixed(x, dim, F.pad(row, [before, after], mode)[0, 0].long())
    return x


rules(
    {
        "constant_pad_nd": lambda x, amounts, value=0.0: pad(x, amounts, "constant", value),
        "reflection_pad1d reflection_pad2d reflection_pad3d": lambda x, n: pad(x, n, "reflect"),
        "replication_pad1d replication_pad2d replication_pad3d": (
            lambda x, n: pad(x, n, "replicate")
        ),
    }
)
