"""The usual losses."""

from __future__ import annotations

from typing import Any

from .. import axes
from ..nodes import make
from ..value import Value, common_place, where
from .activations import log_sigmoid, log_softmax
from .indexing import gather
from .reductions import average, norm, reduction
from .table import rule, rules

NONE, MEAN, SUM = range(3)

add_up = reduction(axes.total)


def reduced(losses: Value, how: int) -> Value:
    return losses if how == NONE else average(losses) if how == MEAN else add_up(losses)


def class_axis(x: Value) -> int:
    axis = min(1, x.rank - 1)
    x.within_sample(axis)
    return axis


def per_class(weight: Value | None, x: Value) -> Value | float:
    return 1 if weight is None else axes.with_trailing(weight, x.rank - 1 - class_axis(x))


def by_label(
    losses: Value, labels: Value, is_ignored: Value, weight: Value | None, how: int, extra: Any = 0
) -> Value:
    """Weighs each label's loss and adds `extra`. A mean is over the weights that count."""
    weights = 1 if weight is None else axes.take(weight, 0, labels)
    losses = where(is_ignored, 0, losses * weights + extra)
    if how != MEAN:
        return reduced(losses, how)
    return add_up(losses) / add_up(where(is_ignored, 0, weights))


@rule("nll_loss nll_loss_nd nll_loss2d")
def nll_loss(
    x: Value, target: Value, weight: Value | None = None, how: int = MEAN, ignore_index: int = -100
) -> Value:
    is_ignored, axis = target.equals(ignore_index), class_axis(x)
    labels = where(is_ignored, 0, target)
    losses = -axes.squeeze(gather(x, axis, axes.unsqueeze(labels, axis)), axis)
    return by_label(losses, labels, is_ignored, weight, how)


@rule("cross_entropy_loss")
def cross_entropy(
    x: Value,
    target: Value,
    weight: Value | None = None,
    how: int = MEAN,
    ignore_index: int = -100,
    smoothing: float = 0.0,
) -> Value:
    axis = class_axis(x)
    classes = x.shape[axis]
    if target.rank == x.rank:
        shares = target * (1 - smoothing) + smoothing / classes
        return reduced(-add_up(log_softmax(x, axis) * shares * per_class(weight, x), axis), how)
    is_ignored = target.equals(ignore_index)
    labels, rows = where(is_ignored, 0, target), axes.move(x, axis, -1)
    logits = rows.trimmed(1)
    shape = logits.shape[:-1]
    node = make("cross_entropy", [logits, labels.node.reshaped(shape)], shape)
    losses = Value(node, target.shape, common_place([rows, axes.unsqueeze(target, -1)], x.rank))
    if not smoothing:
        return by_label(losses, labels, is_ignored, weight, how)
    even = -add_up(log_softmax(x, axis) * per_class(weight, x), axis) * (smoothing / classes)
    return by_label(losses * (1 - smoothing), labels, is_ignored, weight, how, even)


@rule("binary_cross_entropy")
def binary_cross_entropy(
    x: Value, target: Value, weight: Value | None = None, how: int = MEAN
) -> Value:
    """As in PyTorch, a logarithm is -100 at least, and the slope has a limit of its own."""
    p = x.detach()
    logs = [where(y < -100, -100, y) for y in (p.log(), (-p).apply("log1p"))]
    spread = p * (1 - p)
    slope = (p - target.detach()) / where(spread < 1e-12, 1e-12, spread)
    losses = (x - p) * slope - (target * logs[0] + (1 - target) * logs[1])
    return reduced(losses * (1 if weight is None else weight), how)


@rule("binary_cross_entropy_with_logits")
def binary_cross_entropy_with_logits(
    x: Value,
    target: Value,
    weight: Value | None = None,
    pos_weight: Value | None = None,
    how: int = MEAN,
) -> Value:
    factor = 1 if pos_weight is None else (pos_weight - 1) * target + 1
    losses = (1 - target) * x - log_sigmoid(x) * factor
    return reduced(losses * (1 if weight is None else weight), how)


@rule("mse_loss")
def mse_loss(x: Value, target: Value, how: int = MEAN) -> Value:
    error = x - target
    return reduced(error * error, how)


@rule("smooth_l1_loss")
def smooth_l1_loss(x: Value, target: Value, how: int = MEAN, beta: float = 1.0) -> Value:
    error = (x - target).abs()
    if beta:
        error = where(error < beta, error * error * (0.5 / beta), error - 0.5 * beta)
    return reduced(error, how)


@rule("cosine_similarity")
def cosine_similarity(a: Value, b: Value, dim: int = 1, eps: float = 1e-8) -> Value:
    def unit(x: Value) -> Value:
        x = axes.expand(x, shape)
        length = norm(x, 2, [dim])
        # PyTorch raises a short length to `eps` where autograd does not see it.
        return x / (length + where(length < eps, eps - length, 0).detach())

    shape = (a * b).shape
    return add_up(unit(a) * unit(b), dim)


rules(
    {
        "l1_loss": lambda x, target, how=MEAN: smooth_l1_loss(x, target, how, 0),
        "huber_loss": lambda x, y, how=MEAN, delta=1.0: smooth_l1_loss(x, y, how, delta) * delta,
    }
)
