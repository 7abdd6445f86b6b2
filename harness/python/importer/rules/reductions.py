"""Sums, extremes, norms and running totals along axes."""

from __future__ import annotations

import math
import operator
from typing import Any, Callable, Sequence

from .. import axes
from ..refusal import Refusal
from ..value import Value, where
from .arithmetic import is_true, power
from .table import rule, rules

# Sorting compares every pair.
MAX_SORTED = 1024


def chosen(x: Value, dims: Any) -> list[int]:
    if isinstance(dims, int):
        dims = [dims]
    return sorted({x.axis(dim) for dim in dims or range(x.rank)}) if x.rank else []


def reduction(reduce: Callable[[Value, Sequence[int]], Value]) -> Callable[..., Value]:
    """A rule with PyTorch's `dim` and `keepdim`, from a function that keeps the axes."""

    def reduced(x: Value, dim: Any = None, keepdim: bool = False, dtype: Any = None) -> Value:
        result = reduce(x, chosen(x, dim))
        return result if keepdim else axes.squeeze(result, *chosen(x, dim))

    return reduced


def largest(x: Value, dims: Sequence[int]) -> Value:
    """Elements that tie share the gradient."""
    top = x.detach()
    for dim in dims:
        top = axes.along("max", top, dim)
    if not x.node.has_gradient:
        return top
    ties = x.equals(top)
    zero = axes.total(where(ties * (x.abs() < math.inf), x - top, 0), dims)
    return top + zero / axes.total(ties, dims)


def logsumexp(x: Value, dims: Sequence[int]) -> Value:
    top = largest(x.detach(), dims)
    top = where(top.abs() < math.inf, top, 0)
    return axes.total((x - top).exp(), dims).log() + top


def root(x: Value, order: float = 2) -> Value:
    """The slope at 0 is 0, as for PyTorch's norms."""
    return where(x.equals(0), 0, power(where(x.equals(0), 1, x), 1 / order))


def norm(x: Value, order: float, dims: Sequence[int]) -> Value:
    if math.isinf(order):
        return largest(x.abs(), dims) if order > 0 else -largest(-x.abs(), dims)
    if order in (0, 1):
        return axes.total(x.abs() if order else is_true(x), dims)
    return root(axes.total(power(x if order == 2 else x.abs(), order), dims), order)


@rule("linalg_vector_norm norm")
def vector_norm(
    x: Value, order: float | None = 2, dim: Any = None, keepdim: bool = False, dtype: Any = None
) -> Value:
    return reduction(lambda x, dims: norm(x, 2 if order is None else order, dims))(x, dim, keepdim)


@rule("var.correction")
def variance(x: Value, dim: Any = None, correction: Any = None, keepdim: bool = False) -> Value:
    def reduce(x: Value, dims: Sequence[int]) -> Value:
        centered = x - axes.mean(x, dims)
        divisor = axes.count(x, dims) - (1 if correction is None else correction)
        return axes.total(centered * centered, dims) / divisor

    return reduction(reduce)(x, dim, keepdim)


@rule("max.dim")
def first_maximum(x: Value, dim: int, keepdim: bool = False) -> list[Value]:
    results = [axes.along("max", x, dim), axes.along("argmax", x, dim)]
    return results if keepdim or not x.rank else [axes.squeeze(y, dim) for y in results]


@rule("min.dim")
def first_minimum(x: Value, dim: int, keepdim: bool = False) -> list[Value]:
    top, index = first_maximum(-x, dim, keepdim)
    return [-top, index]


@rule("argmax")
def argmax(x: Value, dim: int | None = None, keepdim: bool = False) -> Value:
    if dim is not None:
        return first_maximum(x, dim, keepdim)[1]
    index = first_maximum(axes.merge(x, 0, x.rank), 0)[1]
    return axes.with_trailing(index, x.rank if keepdim else 0)


def scan(x: Value, dim: int, combine: Callable[[Value, Value], Value], neutral: float) -> Value:
    """Each round combines every element with one twice as far back as in the round before."""
    x.within_sample(dim)
    distance = 1
    while x.rank and distance < x.shape[dim]:
        x = combine(x, axes.pad(x, dim, distance, -distance, neutral))
        distance *= 2
    return x


def product(x: Value, dims: Sequence[int]) -> Value:
    for dim in dims:
        x = axes.narrow(scan(x, dim, operator.mul, 1), dim, x.shape[dim] - 1, 1)
    return x


@rule("topk")
def topk(x: Value, k: int, dim: int = -1, largest: bool = True, sorted: bool = True) -> list[Value]:
    """Of equal elements, the first comes first."""
    x.within_sample(dim)
    if x.shape[dim] > MAX_SORTED:
        raise Refusal(f"it sorts more than {MAX_SORTED} elements")
    rows = axes.move(x, dim, -1)
    keys = rows.detach() if largest else -rows.detach()
    own, other = axes.unsqueeze(keys, -2), axes.unsqueeze(keys, -1)
    is_earlier = axes.positions(other, -2) < axes.positions(own, -1)
    ranks = axes.total(where(is_earlier, other >= own, other > own), [-2])
    picks = ranks.equals(axes.narrow(axes.positions(other, -2), 0, 0, k))
    results = (where(picks, y, 0) for y in (axes.unsqueeze(rows, -2), axes.positions(own, -1)))
    return [axes.move(axes.squeeze(axes.total(y, [-1]), -1), -1, dim) for y in results]


@rule("sort")
def sort(x: Value, dim: int = -1, descending: bool = False, stable: Any = None) -> list[Value]:
    return topk(x, x.shape[dim], dim, descending)


average = reduction(axes.mean)

rules(
    {
        "sum": reduction(axes.total),
        "mean": average,
        "prod": reduction(product),
        "amax max.default": reduction(largest),
        "amin min.default": reduction(lambda x, dims: -largest(-x, dims)),
        "any": reduction(lambda x, dims: axes.total(is_true(x), dims) > 0),
        "all": reduction(lambda x, dims: axes.total(x.equals(0), dims).equals(0)),
        "logsumexp special_logsumexp": reduction(logsumexp),
        "argmin": lambda x, *rest: argmax(-x, *rest),
        "std.correction": lambda *args, **named: root(variance(*args, **named)),
        "var_mean.correction": lambda x, dim=None, correction=None, keepdim=False: (
            variance(x, dim, correction, keepdim),
            average(x, dim, keepdim),
        ),
        "std_mean.correction": lambda x, dim=None, correction=None, keepdim=False: (
            root(variance(x, dim, correction, keepdim)),
            average(x, dim, keepdim),
        ),
        "cumsum": lambda x, dim, dtype=None: scan(x, dim, operator.add, 0),
        "cumprod": lambda x, dim, dtype=None: scan(x, dim, operator.mul, 1),
    }
)
