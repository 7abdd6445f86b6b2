"""Normalisation layers. Only a true BatchNorm sees other samples."""

from __future__ import annotations

import math
from typing import Any, Sequence

import torch

from .. import axes
from ..nodes import Level, make
from ..refusal import Refusal
from ..value import Value
from .reductions import norm
from .table import Call, rule


def normalized(x: Value, first: int, eps: float) -> Value:
    """Over the axes from `first` on."""
    x.within_sample(*range(first, x.rank))
    rows = axes.along("normalize", axes.merge(x, first, x.rank), -1, eps=eps)
    return Value(rows.node, x.shape, x.place)


def affine(x: Value, weight: Value | None, bias: Value | None, trailing: int = 0) -> Value:
    x = x if weight is None else x * axes.with_trailing(weight, trailing)
    return x if bias is None else x + axes.with_trailing(bias, trailing)


@rule("layer_norm native_layer_norm")
def layer_norm(
    x: Value,
    shape: Sequence[int],
    weight: Value | None = None,
    bias: Value | None = None,
    eps: float = 1e-5,
    *_: Any,
) -> Value:
    return affine(normalized(x, x.rank - len(shape), eps), weight, bias)


@rule("rms_norm")
def rms_norm(
    x: Value, shape: Sequence[int], weight: Value | None = None, eps: float | None = None
) -> Value:
    eps = torch.finfo(torch.float32).eps if eps is None else eps
    return affine(x / (axes.mean(x * x, range(-len(shape), 0)) + eps).sqrt(), weight, None)


@rule("group_norm")
def group_norm(
    x: Value,
    groups: int,
    weight: Value | None = None,
    bias: Value | None = None,
    eps: float = 1e-5,
    *_: Any,
) -> Value:
    x.within_sample(1)
    grouped = normalized(axes.regroup(x, 1, 2, [groups, x.shape[1] // groups]), 2, eps)
    return affine(Value(grouped.node, x.shape, x.place), weight, bias, x.rank - 2)


def by_running(x: Value, mean: Value, variance: Value, eps: float) -> Value:
    mean, variance = (axes.with_trailing(y.detach(), x.rank - 2) for y in (mean, variance))
    return (x - mean) / (variance + eps).sqrt()


@rule("instance_norm", call=True)
def instance_norm(
    call: Call,
    x: Value,
    weight: Value | None,
    bias: Value | None,
    mean: Value | None,
    variance: Value | None,
    by_input: bool,
    momentum: float,
    eps: float,
    *_: Any,
) -> Value:
    if mean is None or variance is None:
        return affine(normalized(x, 2, eps), weight, bias, x.rank - 2)
    if not by_input:
        return affine(by_running(x, mean, variance, eps), weight, bias, x.rank - 2)
    rows = axes.merge(x.detach(), 2, x.rank)
    means = axes.mean(rows, [2])
    variances = axes.total((rows - means) * (rows - means), [2]) / (rows.shape[2] - 1)
    for position, old, new in ((3, mean, means), (4, variance, variances)):
        call.write(position, old * (1 - momentum) + axes.flat(axes.mean(new, [0])) * momentum)
    return affine(normalized(x, 2, eps), weight, bias, x.rank - 2)


def tensor_name(x: Value | None, *roles: str) -> str | None:
    """Its name, if it is a tensor of the state as it stands."""
    is_plain = x is not None and x.node.op in roles and x.node.shape == x.shape
    return x.node.settings["name"] if x is not None and is_plain else None


@rule("batch_norm native_batch_norm", call=True)
def batch_norm(
    call: Call,
    x: Value,
    weight: Value | None,
    bias: Value | None,
    mean: Value | None,
    variance: Value | None,
    by_batch: bool,
    momentum: float,
    eps: float,
    *_: Any,
) -> Value:
    has_running = mean is not None and variance is not None
    running = {
        "running_mean": tensor_name(mean, "buffer"),
        "running_var": tensor_name(variance, "buffer"),
    }
    is_layer = x.place is not None and not x.has_batch_on(1)
    if mean is not None and variance is not None and not (is_layer and all(running.values())):
        if by_batch:
            raise Refusal("it updates running statistics, but is no plain BatchNorm of the samples")
        return affine(by_running(x, mean, variance, eps), weight, bias, x.rank - 2)
    channels_first = axes.transpose(x, 0, 1)
    if not is_layer:
        # Weight standardisation and InstanceNorm are often written so.
        y = axes.transpose(normalized(channels_first, 1, eps), 0, 1)
        return affine(y, weight, bias, x.rank - 2)

    settings: dict[str, Any] = {"statistics": "batch" if by_batch else "running", "eps": eps}
    learned = {"weight": weight, "bias": bias}
    names = {key: tensor_name(y, "parameter", "frozen") for key, y in learned.items()}
    is_fused = all(names.values())
    settings.update({**(names if is_fused else {}), **(running if has_running else {})})
    if by_batch and has_running:
        owner = settings["running_mean"]
        settings["momentum"] = "cumulative" if owner in call.context.cumulative else momentum
        if owner in call.context.counters:
            settings["counter"] = call.context.counters[owner]
    stored = (x.shape[1], *(size for size in channels_first.shape[1:] if size > 1))
    if math.prod(x.node.shape[:1]) == x.shape[1] and channels_first.node is x.node and x.node.shape:
        stored = x.node.shape
    node = make("batch_norm", [channels_first.node.reshaped(stored)], stored, **settings)
    if "momentum" in settings:
        call.context.updating.append(node)
    y = axes.transpose(Value(node, channels_first.shape, channels_first.place), 0, 1)
    return y if is_fused else affine(y, weight, bias, x.rank - 2)


@rule("_weight_norm")
def weight_norm(v: Value, g: Value, dim: int = 0) -> Value:
    if dim == 0 and max(v.node.level, g.node.level) == Level.SHARED and v.rank > 1:
        operands = [y.node.reshaped(y.shape) for y in (v, g)]
        return Value(make("weight_norm", operands, v.shape), v.shape)
    return v * (g / norm(v, 2, [axis for axis in range(v.rank) if axis != dim]))
