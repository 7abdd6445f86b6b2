"""The operations that see one sample at a time, as differentiable PyTorch.

Every tensor here has a leading axis of samples, which has size 1 for a value that all samples
share. A node's own axes and shape do not count that axis.
"""

from __future__ import annotations

import functools
import math
from typing import Any, Callable, Dict, Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

Node = Dict[str, Any]
Shape = Sequence[int]


def compute(node: Node, operands: Sequence[Tensor]) -> Tensor:
    """The value of any node other than `batch_norm`, `batch_sum` and `random`."""
    op, settings = node["op"], node.get("with", {})
    if op in ELEMENTWISE:
        return ELEMENTWISE[op](*(lift(x, len(node["shape"])) for x in operands), **settings)
    return SHAPED[op](node["shape"], *operands, **settings)


def lift(x: Tensor, rank: int) -> Tensor:
    """Adds axes of size 1 after the samples, so that broadcasting leaves the samples alone."""
    return x.reshape(len(x), *[1] * (rank + 1 - x.dim()), *x.shape[1:])


def for_all(*operands: Tensor) -> list[Tensor]:
    """Gives each sample its copy of the shared operands, if any operand is not shared."""
    samples = next((len(x) for x in operands if len(x) != 1), 1)
    return [x.expand(samples, *x.shape[1:]) for x in operands]


def clamp(x: Tensor, min: float = -math.inf, max: float = math.inf) -> Tensor:
    # The slope of `torch.clamp` at a bound depends on PyTorch's version.
    low, high = float(min), float(max)
    return torch.where((x <= low) | (x >= high), x.detach().clamp(low, high), x)


def checked(indices: Tensor, size: int) -> tuple[Tensor, Tensor]:
    """Integer indices that are safe to use, and which of the given ones are valid."""
    valid = (indices >= 0) & (indices < size) & (indices == indices.floor())
    return indices.detach().masked_fill(~valid, 0).long(), valid


def take(shape: Shape, x: Tensor, indices: Tensor, axis: int) -> Tensor:
    size, inner = x.shape[axis + 1], math.prod(x.shape[axis + 2 :])
    x = x.reshape(len(x), math.prod(x.shape[1 : axis + 1]), size, inner)
    places, valid = checked(indices.reshape(len(indices), math.prod(indices.shape[1:])), size)
    if len(x) == 1:
        y = x[0].index_select(1, places.flatten()).unflatten(1, places.shape).transpose(0, 1)
    else:
        y = x.gather(2, places[:, None, :, None].expand(len(x), x.shape[1], -1, inner))
    return y.masked_fill(~valid[:, None, :, None], math.nan).reshape(len(y), *shape)


def softmax(_: Shape, x: Tensor, empty_rows_zero: bool = False) -> Tensor:
    if not empty_rows_zero:
        return x.softmax(-1)
    empty = (x == -math.inf).all(-1, keepdim=True)
    return x.masked_fill(empty, 0).softmax(-1).masked_fill(empty, 0)


def cross_entropy(_: Shape, logits: Tensor, labels: Tensor) -> Tensor:
    logits, labels = for_all(logits, labels)
    places, valid = checked(labels, logits.shape[-1])
    losses = F.cross_entropy(logits.flatten(0, -2), places.flatten(), reduction="none")
    return losses.reshape(labels.shape).masked_fill(~valid, math.nan)


def linear(_: Shape, x: Tensor, *weights: Tensor) -> Tensor:
    return F.linear(x, *(weight[0] for weight in weights))


def conv(shape: Shape, x: Tensor, *weights: Tensor, **settings: Any) -> Tensor:
    y = F.conv2d(x.flatten(0, -4), *(weight[0] for weight in weights), **settings)
    return y.reshape(len(x), *shape)


def conv_transpose(
    shape: Shape, x: Tensor, weight: Tensor, stride: Shape, padding: Shape, groups: int = 1
) -> Tensor:
    more = [
        shape[i] - ((x.shape[i] - 1) * stride[i] - 2 * padding[i] + weight.shape[i])
        for i in (-2, -1)
    ]
    y = F.conv_transpose2d(x.flatten(0, -4), weight[0], None, stride, padding, more, groups)
    return y.reshape(len(x), *shape)


def max_pool(shape: Shape, x: Tensor, kernel: Shape, stride: Shape, padding: Shape) -> Tensor:
    planes = x.flatten(0, -3).unsqueeze(1)
    return F.max_pool2d(planes, kernel, stride, padding).reshape(len(x), *shape)


def weight_norm(_: Shape, v: Tensor, g: Tensor) -> Tensor:
    rows = v.reshape(*v.shape[:2], -1)
    y = rows * (g.reshape(len(g), -1, 1) / rows.norm(dim=2, keepdim=True))
    return y.reshape(len(y), *v.shape[1:])


def add_up(_: Shape, x: Tensor, axes: Shape) -> Tensor:
    return x.sum([axis + 1 for axis in axes], keepdim=True) if axes else x


ELEMENTWISE: dict[str, Callable[..., Tensor]] = {
    "add": torch.add,
    "sub": torch.sub,
    "mul": torch.mul,
    "div": torch.div,
    "equal": lambda a, b: (a == b).to(a.dtype),
    "less": lambda a, b: (a < b).to(a.dtype),
    "less_equal": lambda a, b: (a <= b).to(a.dtype),
    "where": lambda condition, a, b: torch.where(condition != 0, a, b),
    "relu": torch.relu,
    "sigmoid": torch.sigmoid,
    "silu": F.silu,
    "gelu": F.gelu,
    "gelu_tanh": functools.partial(F.gelu, approximate="tanh"),
    "tanh": torch.tanh,
    "erf": torch.erf,
    "exp": torch.exp,
    "log": torch.log,
    "log1p": torch.log1p,
    "sqrt": torch.sqrt,
    "abs": torch.abs,
    "sin": torch.sin,
    "cos": torch.cos,
    "clamp": clamp,
    "floor": lambda x: x.detach().floor(),
    "stop_gradient": torch.detach,
}

# Each of these takes the node's shape first.
SHAPED: dict[str, Callable[..., Tensor]] = {
    "reshape": lambda shape, x: x.reshape(len(x), *shape),
    "permute": lambda _, x, axes: x.permute(0, *(axis + 1 for axis in axes)),
    "expand": lambda shape, x: lift(x, len(shape)).expand(len(x), *shape),
    "slice": lambda shape, x, axis, start: x.narrow(axis + 1, start, shape[axis]),
    "concat": lambda _, *parts, axis: torch.cat(for_all(*parts), axis + 1),
    "take": take,
    "sum": add_up,
    "max": lambda _, x: x.gather(-1, x.argmax(-1, keepdim=True)),
    "argmax": lambda _, x: x.argmax(-1, keepdim=True).to(x.dtype),
    "softmax": softmax,
    "normalize": lambda _, x, eps: F.layer_norm(x, x.shape[-1:], eps=eps),
    "cross_entropy": cross_entropy,
    "linear": linear,
    "conv": conv,
    "conv_transpose": conv_transpose,
    "matmul": lambda _, a, b: a @ b,
    "max_pool": max_pool,
    "weight_norm": weight_norm,
}
