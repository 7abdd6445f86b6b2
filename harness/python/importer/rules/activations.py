"""Activations. PyTorch's decompositions of these can overflow, or have other slopes at corners."""

from __future__ import annotations

import functools
import math
from typing import Any

from .. import axes
from ..value import Value, elementwise, where
from .arithmetic import between, expm1, maximum
from .table import rule, rules

SELU_ALPHA, SELU_SCALE = 1.6732632423543772, 1.0507009873554805

for name in ("relu", "sigmoid", "silu"):
    rule(name)(functools.partial(elementwise, name))


@rule("elu")
def elu(x: Value, alpha: float = 1, scale: float = 1, input_scale: float = 1) -> Value:
    is_positive = x > 0
    return where(is_positive, x, expm1(where(is_positive, 0, x) * input_scale) * alpha) * scale


@rule("softplus")
def softplus(x: Value, beta: float = 1, threshold: float = 20) -> Value:
    scaled = x * beta
    is_linear = scaled > threshold
    return where(is_linear, x, where(is_linear, 0, scaled).exp().apply("log1p") / beta)


@rule("log_sigmoid")
def log_sigmoid(x: Value) -> Value:
    is_negative = x < 0
    return where(is_negative, x, 0) - where(is_negative, x, -x).exp().apply("log1p")


@rule("logaddexp")
def logaddexp(a: Value, b: Value) -> Value:
    is_infinite = a.equals(b) * a.abs().equals(math.inf)
    return maximum(a, b) + (-where(is_infinite, 0, a - b).abs()).exp().apply("log1p")


@rule("hardsigmoid")
def hardsigmoid(x: Value) -> Value:
    return between(x + 3, 0, 6) / 6


@rule("prelu")
def prelu(x: Value, weight: Value) -> Value:
    slopes = axes.flat(weight)
    slopes = axes.with_trailing(slopes, x.rank - 2) if x.rank > 1 else axes.squeeze(slopes, 0)
    return where(x > 0, x, x * slopes)


@rule("glu")
def glu(x: Value, dim: int = -1) -> Value:
    half = x.shape[dim] // 2
    return axes.narrow(x, dim, 0, half) * axes.narrow(x, dim, half, half).apply("sigmoid")


@rule("softmax _softmax special_softmax")
def softmax(x: Value, dim: int, *_: Any, **__: Any) -> Value:
    return axes.along("softmax", x, dim)


@rule("log_softmax _log_softmax special_log_softmax")
def log_softmax(x: Value, dim: int, *_: Any, **__: Any) -> Value:
    shifted = x - axes.along("max", x.detach(), dim)
    return shifted - axes.total(shifted.exp(), [dim]).log()


rules(
    {
        "gelu": lambda x, approximate="none": x.apply(
            "gelu" if approximate == "none" else "gelu_tanh"
        ),
        "special_expit": lambda x: x.apply("sigmoid"),
        "leaky_relu": lambda x, slope=0.01: where(x > 0, x, x * slope),
        "selu": lambda x: elu(x, SELU_ALPHA, SELU_SCALE),
        "celu": lambda x, alpha=1.0: elu(x, alpha, 1, 1 / alpha),
        "mish": lambda x: x * softplus(x).apply("tanh"),
        "hardtanh": lambda x, low=-1.0, high=1.0: between(x, low, high),
        "relu6": lambda x: between(x, 0, 6),
        "hardswish": lambda x: x * hardsigmoid(x),
        "threshold": lambda x, threshold, number: where(x <= threshold, number, x),
        "_safe_softmax": lambda x, dim, *_: axes.along("softmax", x, dim, empty_rows_zero=True),
    }
)
