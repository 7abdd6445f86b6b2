"""Pooling and resizing."""

from __future__ import annotations

import math
import re
from typing import Any, Sequence

import torch
from torch import Tensor

from .. import axes
from ..nodes import make
from ..value import Value, full, of_tensor
from .convolution import STILL, Axis, convolve, window
from .indexing import scattered
from .table import Call, rule


def spatial(call: Call) -> int:
    """The 2 of `max_pool2d`."""
    return int(re.findall(r"(\d)d", call.op.__name__)[0])


def maxima(x: Value, moves: Sequence[Axis]) -> Value:
    if len(moves) == 1:
        return axes.squeeze(maxima(axes.unsqueeze(x, -2), [STILL, *moves]), -2)
    if len(moves) == 3:
        x = maxima(x, moves[1:])
        plane = x.shape[-2:]
        x = axes.merge(x, x.rank - 2, x.rank)
        x = maxima(x, [moves[0], STILL._replace(results=x.shape[-1])])
        return axes.regroup(x, x.rank - 1, x.rank, plane)
    if any(move.dilation > 1 for move in moves):
        return first_maxima(x, moves)[0]
    plain = []
    for dim, move in zip((-2, -1), moves):
        if not move.fits(x.shape[dim]):
            x, move = move.padded(x, dim, -math.inf), move._replace(padding=0)
        plain.append(move)
    source, counts = x.trimmed(2), [move.results for move in plain]
    settings = {
        key: [getattr(move, key) for move in plain] for key in ("kernel", "stride", "padding")
    }
    node = make("max_pool", [source], (*source.shape[:-2], *counts), **settings)
    return Value(node, (*x.shape[:-2], *counts), x.place)


def first_maxima(x: Value, moves: Sequence[Axis]) -> list[Value]:
    """Each window's maximum, and its flat position in the image."""
    lead = x.rank - len(moves)
    found = [x, of_tensor(torch.arange(math.prod(x.shape[lead:])).view(x.shape[lead:]))]
    for index, y in enumerate(found):
        for back, move in enumerate(moves):
            y = move.windows(y, back - len(moves), -math.inf)
        first = y.rank - 2 * len(moves)
        y = axes.permute(y, [*range(first), *range(first, y.rank, 2), *range(first + 1, y.rank, 2)])
        found[index] = axes.merge(y, y.rank - len(moves), y.rank)
    values, places = found
    starts = axes.positions(axes.merge(places, 0, places.rank), 0)
    starts = axes.narrow(Value(starts.node, places.shape), -1, 0, 1)
    chosen = axes.take(axes.flat(places), 0, axes.along("argmax", values, -1) + starts)
    return [axes.squeeze(y, -1) for y in (axes.along("max", values, -1), chosen)]


@rule("max_pool1d max_pool2d max_pool3d", call=True)
@rule("max_pool1d_with_indices max_pool2d_with_indices max_pool3d_with_indices", call=True)
def max_pool(
    call: Call,
    x: Value,
    kernel: Any,
    stride: Any = (),
    padding: Any = 0,
    dilation: Any = 1,
    *_: Any,
) -> Value | list[Value]:
    count = spatial(call)
    x.within_sample(*range(-count, 0))
    moves = window(call.shape[-count:], kernel, stride or kernel, padding, dilation)
    return first_maxima(x, moves) if "indices" in call.op.__name__ else maxima(x, moves)


@rule("max_unpool2d max_unpool3d", call=True)
def max_unpool(call: Call, x: Value, indices: Value, sizes: Sequence[int], *_: Any) -> Value:
    lead = x.rank - len(sizes)
    x, indices = axes.merge(x, lead, x.rank), axes.merge(indices, lead, x.rank)
    y = scattered(full((*x.shape[:lead], math.prod(sizes)), 0), -1, indices, x, add=False)
    return axes.regroup(y, lead, lead + 1, sizes)


@rule("avg_pool1d avg_pool2d avg_pool3d", call=True)
def avg_pool(
    call: Call, x: Value, kernel: Any, stride: Any = (), padding: Any = 0, *rest: Any
) -> Value:
    count = spatial(call)
    x.within_sample(*range(-count, 0))
    moves = window(call.shape[-count:], kernel, stride or kernel, padding, 1)

    def sums(x: Value) -> Value:
        channels = x.shape[-count - 1]
        ones = full((channels, 1, *(move.kernel for move in moves)), 1)
        return convolve(x, [ones], moves, channels)

    # PyTorch's average of ones shows its divisor for each window.
    ones = torch.ones(1, 1, *x.shape[-count:], dtype=torch.float64)
    divisors = sums(of_tensor(ones)) / of_tensor(call.op(ones, kernel, stride, padding, *rest))
    pooled = (
        axes.squeeze(sums(axes.unsqueeze(x, -count - 1)), -count - 1)
        if x.has_batch_on(-count - 1)
        else sums(x)
    )
    return pooled / Value(divisors.node, call.shape[-count:])


def mixed(x: Value, dim: int, matrix: Tensor) -> Value:
    """Applies a matrix of `[results, inputs]`, with few elements in each row, along an axis."""
    x.within_sample(dim)
    taps = int((matrix != 0).sum(1).max())
    chosen = (matrix != 0).to(torch.int8).argsort(dim=1, descending=True, stable=True)[:, :taps]
    weights, axis = matrix.gather(1, chosen), x.axis(dim)
    parts = axes.take_fixed(x, axis, chosen)
    if (weights == weights[0, 0]).all():
        return axes.squeeze(axes.total(parts, [axis + 1]), axis + 1) * float(weights[0, 0])
    parts = parts * axes.with_trailing(of_tensor(weights), x.rank - 1 - axis)
    return axes.squeeze(axes.total(parts, [axis + 1]), axis + 1)


def adaptive_windows(size: int, count: int) -> list[range]:
    return [range(i * size // count, -(-(i + 1) * size // count)) for i in range(count)]


@rule("adaptive_avg_pool1d adaptive_avg_pool2d adaptive_avg_pool3d", call=True)
@rule("_adaptive_avg_pool2d _adaptive_avg_pool3d", call=True)
def adaptive_avg_pool(call: Call, x: Value, _: Any) -> Value:
    dims = range(-spatial(call), 0)
    x.within_sample(*dims)
    x = axes.mean(x, [dim for dim in dims if call.shape[dim] == 1])
    for dim in dims:
        matrix = torch.zeros(call.shape[dim], x.shape[dim], dtype=torch.float64)
        for row, part in zip(matrix, adaptive_windows(x.shape[dim], call.shape[dim])):
            row[part.start : part.stop] = 1 / len(part)
        x = mixed(x, dim, matrix)
    return x


@rule("adaptive_max_pool1d adaptive_max_pool2d adaptive_max_pool3d", call=True)
def adaptive_max_pool(call: Call, x: Value, _: Any) -> Value:
    # The last axis goes first, so that a tie is decided as in PyTorch.
    for dim in range(-1, -spatial(call) - 1, -1):
        x.within_sample(dim)
        parts = adaptive_windows(x.shape[dim], call.shape[dim])
        longest = max(map(len, parts))
        chosen = [[*part, *[part[-1]] * (longest - len(part))] for part in parts]
        x = axes.squeeze(axes.along("max", axes.take_fixed(x, dim, chosen), dim), dim)
    return x


RESIZES = [
    *(f"upsample_nearest{n}d _upsample_nearest_exact{n}d" for n in (1, 2, 3)),
    "upsample_linear1d upsample_bilinear2d upsample_trilinear3d upsample_bicubic2d",
    "_upsample_bilinear2d_aa _upsample_bicubic2d_aa",
]


@rule(" ".join(f"{name}.vec" for name in " ".join(RESIZES).split()), call=True)
def resize(call: Call, x: Value, sizes: Any, *rest: Any) -> Value:
    """PyTorch resizes an identity matrix along each axis, which shows its weights."""
    *corners, factors = rest
    count = spatial(call)
    # The nearest position is rounded in the tensor's own type.
    dtype = torch.float64 if corners else torch.float32
    for axis in range(count):
        size = x.shape[2 + axis]
        # The other axes have two elements, since one is a special case in some kernels.
        identity = torch.eye(size, dtype=dtype).view(
            1, size, *axes.resized([1] * count, axis, size)
        )
        identity = identity.expand(1, size, *axes.resized([2] * count, axis, size)).contiguous()
        own_sizes = sizes and axes.resized([2] * count, axis, sizes[axis])
        own_factors = factors and [factors[axis] if n == axis else 1.0 for n in range(count)]
        matrix = call.op(identity, own_sizes, *corners, own_factors)[0].movedim(1 + axis, 0)
        x = mixed(x, 2 + axis, matrix.reshape(*matrix.shape[:2], -1)[..., 0])
    return x
