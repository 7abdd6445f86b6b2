"""Convolutions of 1 to 3 axes, dilated and transposed too, from the graph's plain 2-D ones."""

from __future__ import annotations

from typing import Any, NamedTuple, Sequence

import torch

from .. import axes
from ..batch_axis import Place, Size
from ..nodes import make
from ..refusal import MIXES_SAMPLES, Refusal
from ..value import Value, of_tensor
from .products import matmul
from .table import Call, rule


class Axis(NamedTuple):
    """How a window moves along one axis, and the number of results."""

    kernel: int
    stride: int
    padding: int
    dilation: int
    results: int

    @property
    def span(self) -> int:
        return (self.kernel - 1) * self.dilation + 1

    def padded(self, x: Value, dim: int, number: float = 0.0) -> Value:
        """`x` with just the elements that the windows cover."""
        needed = (self.results - 1) * self.stride + self.span
        return axes.pad(x, dim, self.padding, needed - self.padding - x.shape[dim], number)

    def fits(self, size: int) -> bool:
        """Whether the same padding on both sides gives the number of results."""
        return (size + 2 * self.padding - self.span) // self.stride + 1 == self.results

    def windows(self, x: Value, dim: int, number: float = 0.0) -> Value:
        x = self.padded(x, dim, number)
        return axes.windows(x, dim, self.results, self.kernel, self.stride, self.dilation)


STILL = Axis(1, 1, 0, 1, 1)


def window(counts: Sequence[int], *settings: Any) -> list[Axis]:
    """`settings` are the kernel, stride, padding and dilation, each for one axis or for all."""
    lists = [[x] if isinstance(x, int) else list(x) for x in settings]
    columns = [x * len(counts) if len(x) == 1 else x for x in lists]
    return [Axis(*row) for row in zip(*columns, counts)]


def planes(
    op: str, x: Value, weights: Sequence[Value], moves: Sequence[Axis], groups: int
) -> Value:
    source, weight = x.trimmed(3), weights[0]
    channels = weight.shape[0] if op == "conv" else weight.shape[1] * groups
    own = (channels, *(move.results for move in moves))
    node = make(
        op,
        [source, *(y.node.reshaped(y.shape) for y in weights)],
        (*source.shape[:-3], *own),
        stride=[move.stride for move in moves],
        padding=[move.padding for move in moves],
        groups=groups,
    )
    return Value(node, (*x.shape[:-3], *own), x.place)


def convolve(x: Value, weights: Sequence[Value], moves: Sequence[Axis], groups: int) -> Value:
    """`weights` are the weight and, if there is one, the bias."""
    weight, *bias = weights
    if len(moves) == 1:
        x, weight = axes.unsqueeze(x, -2), axes.unsqueeze(weight, -2)
        return axes.squeeze(convolve(x, [weight, *bias], [STILL, *moves], groups), -2)
    if len(moves) == 3:
        # The kernel's depth joins the channels, and each depth of the result is one more image.
        x = axes.move(moves[0].windows(x, -3), -4, -5)
        x, weight = axes.merge(x, x.rank - 4, x.rank - 2), axes.merge(weight, 1, 3)
        return axes.move(convolve(x, [weight, *bias], moves[1:], groups), -4, -3)
    if any(move.dilation > 1 and move.kernel > 1 for move in moves):
        return dilated(x, weights, moves, groups)
    plain = []
    for dim, move in zip((-2, -1), moves):
        if not move.fits(x.shape[dim]):
            x, move = move.padded(x, dim), move._replace(padding=0)
        plain.append(move)
    return planes("conv", x, weights, plain, groups)


def dilated(x: Value, weights: Sequence[Value], moves: Sequence[Axis], groups: int) -> Value:
    """Elements that are a dilation apart make an image of their own, for a plain convolution."""
    lead = x.rank - 3
    plain: list[Axis] = []
    for dim, move in ((x.rank - 1, moves[1]), (x.rank - 2, moves[0])):
        rows = (move.results - 1) * move.stride // move.dilation + move.kernel
        x = axes.pad(x, dim, move.padding, rows * move.dilation - move.padding - x.shape[dim])
        x = axes.regroup(x, dim, dim + 1, [rows, move.dilation])
        plain.insert(0, Axis(move.kernel, 1, 0, 1, rows - move.kernel + 1))
    x = axes.permute(x, [*range(lead), *(lead + axis for axis in (2, 4, 0, 1, 3))])
    y = planes("conv", x, weights, plain, groups)
    y = axes.permute(y, [*range(lead), *(lead + axis for axis in (2, 3, 0, 4, 1))])
    y = axes.merge(axes.merge(y, lead + 3, lead + 5), lead + 1, lead + 3)
    for dim, move in zip((-2, -1), moves):
        y = axes.take_fixed(y, dim, torch.arange(move.results) * move.stride)
    return y


def picked_or_zero(x: Value, dim: int, scaled: torch.Tensor, step: int) -> Value:
    """The elements at `scaled / step`, and zeros where that is no position."""
    size = x.shape[dim]
    valid = (scaled % step == 0) & (scaled >= 0) & (scaled < size * step)
    return axes.take_fixed(axes.pad(x, dim, 0, 1), dim, torch.where(valid, scaled // step, size))


def convolve_transposed(x: Value, weight: Value, moves: Sequence[Axis], groups: int) -> Value:
    if len(moves) == 1:
        x, weight = axes.unsqueeze(x, -2), axes.unsqueeze(weight, -2)
        return axes.squeeze(convolve_transposed(x, weight, [STILL, *moves], groups), -2)
    if len(moves) == 3:
        depth = moves[0]
        reached = torch.arange(depth.results)[:, None] - torch.arange(depth.kernel) * depth.dilation
        x = axes.move(picked_or_zero(x, -3, reached + depth.padding, depth.stride), -4, -5)
        x, weight = axes.merge(x, x.rank - 4, x.rank - 2), axes.merge(axes.move(weight, 2, 1), 0, 2)
        return axes.move(convolve_transposed(x, weight, moves[1:], groups), -4, -3)
    for dim, move in zip((-2, -1), moves):
        if move.dilation > 1:
            weight = picked_or_zero(weight, dim, torch.arange(move.span), move.dilation)
        # The graph's output padding is less than the stride, which more inputs of zero make so.
        reached = (x.shape[dim] - 1) * move.stride - 2 * move.padding + move.span
        x = axes.pad(x, dim, 0, (move.results - reached) // move.stride)
    return planes("conv_transpose", x, [weight], moves, groups)


def by_products(
    x: Value, weight: Value, moves: Sequence[Axis], groups: Any, transposed: bool
) -> Value:
    """For weights that are no shared values. StyleGAN gives each sample a group with its own."""
    if len(moves) != 2:
        raise Refusal("a weight that depends on the batch is supported for two axes only")
    place, lead = x.place, x.rank - 3
    if isinstance(groups, Size):
        if x.place != (lead, x.shape[lead]) or weight.place != (0, weight.shape[0]):
            raise Refusal(MIXES_SAMPLES)
        x, weight, groups = x.placed(None), weight.placed(None), groups.per_sample()
    x.within_sample(lead)
    kernel, stride, padding, dilation, counts = zip(*moves)
    weight = axes.regroup(axes.merge(weight, 1, 4), 0, 1, [groups, weight.shape[0] // groups])
    rows = (
        axes.merge(x, lead + 1, lead + 3)
        if transposed
        else unfold(x, kernel, dilation, padding, stride)
    )
    rows = axes.regroup(rows, lead, lead + 1, [groups, rows.shape[lead] // groups])
    y = axes.merge(matmul(axes.transpose(weight) if transposed else weight, rows), lead, lead + 2)
    if transposed:
        y = fold(y, counts, kernel, dilation, padding, stride)
    else:
        y = axes.regroup(y, lead + 1, lead + 2, counts)
    return y.placed(place and (Place(lead, y.shape[lead]) if place.axis == lead else place))


@rule("convolution _convolution", call=True)
def convolution(
    call: Call,
    x: Value,
    weight: Value,
    bias: Value | None,
    stride: Any,
    padding: Any,
    dilation: Any,
    transposed: bool,
    _: Any,
    groups: int,
    *__: Any,
) -> Value:
    count = weight.rank - 2
    x.within_sample(*range(-count - weight.is_shared, 0))
    moves = window(call.shape[-count:], weight.shape[2:], stride, 0, dilation)
    if isinstance(padding, str):
        padding = [(move.span - 1) // 2 if padding == "same" else 0 for move in moves]
    moves = window(call.shape[-count:], weight.shape[2:], stride, padding, dilation)
    if not weight.is_shared:
        y = by_products(x, weight, moves, groups, transposed)
    elif transposed:
        y = convolve_transposed(x, weight, moves, groups)
    elif bias is not None and bias.is_shared:
        return convolve(x, [weight, bias], moves, groups)
    else:
        y = convolve(x, [weight], moves, groups)
    return y if bias is None else y + axes.with_trailing(bias, count)


@rule("conv1d conv2d conv3d", call=True)
def conv(
    call: Call,
    x: Value,
    weight: Value,
    bias: Value | None = None,
    stride: Any = 1,
    padding: Any = 0,
    dilation: Any = 1,
    groups: int = 1,
) -> Value:
    return convolution(call, x, weight, bias, stride, padding, dilation, False, 0, groups)


@rule("conv_transpose1d conv_transpose2d conv_transpose3d", call=True)
def conv_transpose(
    call: Call,
    x: Value,
    weight: Value,
    bias: Value | None = None,
    stride: Any = 1,
    padding: Any = 0,
    output_padding: Any = 0,
    groups: int = 1,
    dilation: Any = 1,
) -> Value:
    return convolution(
        call, x, weight, bias, stride, padding, dilation, True, output_padding, groups
    )


def sliding(
    sizes: Sequence[int], kernel: Any, stride: Any, padding: Any, dilation: Any
) -> list[Axis]:
    """The windows that fit into an image of `sizes`."""
    moves = window(sizes, kernel, stride, padding, dilation)
    return [x._replace(results=(x.results + 2 * x.padding - x.span) // x.stride + 1) for x in moves]


@rule("im2col")
def unfold(x: Value, kernel: Any, dilation: Any, padding: Any, stride: Any) -> Value:
    x.within_sample(-3, -2, -1)
    lead, (down, across) = x.rank - 3, sliding(x.shape[-2:], kernel, stride, padding, dilation)
    x = across.windows(down.windows(x, -2), -1)
    x = axes.permute(x, [*range(lead), *(lead + axis for axis in (0, 2, 4, 1, 3))])
    return axes.merge(axes.merge(x, lead + 3, lead + 5), lead, lead + 3)


@rule("col2im")
def fold(x: Value, sizes: Any, kernel: Any, dilation: Any, padding: Any, stride: Any) -> Value:
    x.within_sample(-2, -1)
    lead, moves = x.rank - 2, sliding(sizes, kernel, stride, padding, dilation)
    down, across = moves
    x = axes.regroup(x, lead + 1, lead + 2, [down.results, across.results])
    taps = down.kernel * across.kernel
    x = axes.regroup(x, lead, lead + 1, [x.shape[lead] // taps, taps])
    # Each tap of the kernel is a channel, which a weight of a single 1 puts in its place.
    weight = of_tensor(torch.eye(taps).view(taps, 1, down.kernel, across.kernel))
    moves = [move._replace(results=size) for move, size in zip(moves, sizes)]
    return axes.squeeze(convolve_transposed(x, weight, moves, 1), -3)
