"""Operators that pick or place elements by tensors of indices."""

from __future__ import annotations

import math
from typing import Any, Sequence

import torch

from .. import axes
from ..batch_axis import Size
from ..folding import Folded
from ..refusal import MIXES_SAMPLES, Refusal
from ..value import Operand, Value, as_value, common_place, of_tensor, where
from .table import Call, rule, rules


@rule("embedding")
def embedding(
    weight: Value,
    ids: Value,
    padding_idx: int = -1,
    by_frequency: bool = False,
    sparse: bool = False,
) -> Value:
    if by_frequency or sparse:
        raise Refusal("`scale_grad_by_freq` and sparse gradients are not supported")
    rows = axes.take(weight, 0, ids)
    if padding_idx < 0 or not rows.node.has_gradient:
        return rows
    return where(axes.unsqueeze(ids.equals(padding_idx), -1), rows.detach(), rows)


@rule("index_select")
def index_select(x: Value, dim: int, indices: Value) -> Value:
    return axes.take(x, dim, indices if indices.rank else axes.unsqueeze(indices, 0))


def integer_indices(x: Value, indices: Sequence[Any]) -> dict[int, Value]:
    """The index of each axis that has one, within a sample and never negative."""
    found: dict[int, Value] = {}
    axis = 0
    for index in indices:
        if isinstance(index, Folded):
            if not x.has_batch_on(axis):
                raise Refusal("it depends on a sample's position in the batch")
            found[axis] = index.within(x, axis)
        elif index is not None and index.dtype == torch.bool:
            if not index.is_constant or index.place is not None:
                raise Refusal("the size of its result depends on the values in a tensor")
            x.within_sample(*range(axis, axis + index.rank))
            mask = index.node.data.reshape(index.shape)
            found.update(enumerate(map(of_tensor, mask.nonzero(as_tuple=True)), axis))
            axis += index.rank - 1
        elif index is not None:
            x.within_sample(axis)
            found[axis] = where(index < 0, index + x.shape[axis], index)
        axis += 1
    return found


@rule("index _unsafe_index", positions=True)
def index(x: Value, indices: Sequence[Any]) -> Value:
    found = integer_indices(x, indices)
    dims = list(found)
    position = found[dims[0]]
    for dim in dims[1:]:
        position = position * x.shape[dim] + found[dim]
    if x.has_batch_on(*dims):
        x = x.placed(None)
    # As in NumPy, the new axes come first unless the indexed ones are neighbours.
    start = dims[0] if dims[-1] - dims[0] == len(dims) - 1 else 0
    others = [axis for axis in range(x.rank) if axis not in dims]
    x = axes.permute(x, others[:start] + dims + others[start:])
    return axes.take(axes.merge(x, start, start + len(dims)), start, position)


@rule("gather")
def gather(x: Value, dim: int, indices: Value, sparse_grad: bool = False) -> Value:
    x.within_sample(dim)
    if x.place is not None and (
        indices.place is None or indices.shape[x.place.axis] != x.shape[x.place.axis]
    ):
        raise Refusal(MIXES_SAMPLES)
    place = common_place([x, indices], x.rank)
    if x.place is None and place is not None and place.axis != x.axis(dim):
        raise Refusal("it depends on a sample's position in the batch")
    starts = torch.arange(x.size).view(x.shape).narrow(dim, 0, 1)
    starts = starts[tuple(slice(size) for size in indices.shape)]
    position = indices * math.prod(x.shape[x.axis(dim) + 1 :]) + of_tensor(starts)
    return axes.take(axes.flat(x), 0, position).placed(place)


@rule("one_hot", call=True)
def one_hot(call: Call, labels: Value, _: int) -> Value:
    return axes.unsqueeze(labels, -1).equals(of_tensor(torch.arange(call.shape[-1])))


def scattered(x: Value, dim: int, indices: Value, source: Operand, add: bool) -> Value:
    """Compares each index with every position. Of several writes to one element, the last stays."""
    x.within_sample(dim)
    axis, source = x.axis(dim), as_value(source)
    for other in range(source.rank):
        source = axes.narrow(source, other, 0, indices.shape[other])
    if indices.has_batch_on(axis) and not add:
        raise Refusal(MIXES_SAMPLES)
    hits = axes.unsqueeze(indices, axis + 1).equals(axes.positions(x, axis))
    if not add and indices.shape[axis] > 1:
        order = hits * (axes.positions(hits, axis) + 1)
        hits = hits * order.equals(axes.along("max", order, axis))
    spread = where(hits, axes.unsqueeze(source, axis + 1) if source.rank else source, 0)
    new, is_hit = (axes.squeeze(axes.total(y, [axis]), axis) for y in (spread, hits))
    for other in range(x.rank):
        new, is_hit = (
            axes.pad(y, other, 0, x.shape[other] - y.shape[other]) for y in (new, is_hit)
        )
    return x + new if add else where(is_hit, new, x)


def along_axis(x: Value, dim: int, indices: Value, source: Value, add: bool) -> Value:
    spread = axes.with_trailing(indices, x.rank - 1 - x.axis(dim))
    return scattered(
        x,
        dim,
        axes.expand(spread, source.shape).placed(common_place([spread, source], x.rank)),
        source,
        add,
    )


@rule("index_put _unsafe_index_put", positions=True)
def index_put(x: Value, indices: Sequence[Any], source: Value, accumulate: bool = False) -> Value:
    given = [(axis, index) for axis, index in enumerate(indices) if index is not None]
    axis, mask = given[0]
    if len(given) == 1 and isinstance(mask, Value) and mask.dtype == torch.bool:
        after = x.rank - axis - mask.rank
        if math.prod(source.shape[: max(source.rank - after, 0)]) == 1 and source.place is None:
            source = Value(source.node, source.shape[max(source.rank - after, 0) :])
            return where(axes.with_trailing(mask, after), x + source if accumulate else source, x)
    # The positions that `x[indices]` would read are those to write.
    targets = index(of_tensor(torch.arange(x.size).view(x.shape), x.place), indices)
    common_place([targets, source], targets.rank)
    if x.place is None and targets.place is not None:
        raise Refusal(MIXES_SAMPLES)
    source = axes.flat(axes.expand(source, targets.shape))
    if targets.is_constant and len(targets.node.data.unique()) == targets.size:
        order = torch.arange(x.size)
        order[targets.node.data.flatten().long()] = x.size + torch.arange(targets.size)
        if accumulate:
            source = source + axes.take(axes.flat(x), 0, axes.flat(targets))
        result = axes.take_fixed(axes.concat([axes.flat(x), source], 0), 0, order)
    else:
        result = scattered(axes.flat(x), 0, axes.flat(targets), source, accumulate)
    return Value(result.node, x.shape, x.place)


@rule("slice_scatter")
def slice_scatter(
    x: Value, part: Value, dim: int = 0, start: Any = None, end: Any = None, step: int = 1
) -> Value:
    if isinstance(start, Size) or isinstance(end, Size):
        raise Refusal("the part that it writes depends on the batch's size")
    x.within_sample(dim)
    order = torch.arange(x.shape[dim])
    order[start:end:step] = x.shape[dim] + torch.arange(part.shape[dim])
    return axes.take_fixed(axes.concat([x, part], dim), dim, order)


rules(
    {
        "scatter.src scatter.value": lambda x, dim, i, source: scattered(x, dim, i, source, False),
        "scatter_add": lambda x, dim, i, source: scattered(x, dim, i, source, True),
        "index_copy": lambda x, dim, i, source: along_axis(x, dim, i, source, False),
        "index_add": lambda x, dim, i, source, alpha=1: along_axis(x, dim, i, source * alpha, True),
    }
)
