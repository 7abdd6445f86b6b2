"""Elementwise arithmetic, comparisons and logic, with PyTorch's slopes at their corners."""

from __future__ import annotations

import functools
import math
from typing import Any

import torch

from ..refusal import Refusal
from ..value import Operand, Value, as_value, elementwise, where
from .table import Call, rule, rules


def is_true(x: Value) -> Value:
    return x if x.dtype == torch.bool else 1 - x.equals(0)


def truncate(x: Value) -> Value:
    return where(x < 0, -(-x).floor(), x.floor())


def flat_slope(result: Value, x: Value) -> Value:
    """A step function has the gradient 0 in PyTorch, which an optimizer tells from none."""
    return where(as_value(0), x, result) if x.node.has_gradient else result


@rule("round")
def nearest_even(x: Value, decimals: int = 0) -> Value:
    scaled = x * 10**decimals
    below = scaled.floor()
    rest, is_odd = scaled.detach() - below, remainder(below, 2)
    return flat_slope((below + where(rest.equals(0.5), is_odd, rest > 0.5)) / 10**decimals, x)


@rule("add")
def add(a: Operand, b: Operand, alpha: Operand = 1) -> Value:
    if all(isinstance(x, Value) and x.dtype == torch.bool for x in (a, b)):
        return either(as_value(a), as_value(b))
    return as_value(a) + (b if alpha == 1 else as_value(b) * alpha)


@rule("sub subtract")
def subtract(a: Operand, b: Operand, alpha: Operand = 1) -> Value:
    return as_value(a) - (b if alpha == 1 else as_value(b) * alpha)


@rule("div divide true_divide")
def divide(a: Operand, b: Operand, rounding_mode: str | None = None) -> Value:
    quotient = as_value(a) / b
    if rounding_mode is None:
        return quotient
    return flat_slope(
        quotient.floor() if rounding_mode == "floor" else truncate(quotient), quotient
    )


def remainder(a: Operand, b: Operand) -> Value:
    return as_value(a) - (as_value(a) / b).floor() * b


@rule("remainder fmod", call=True)
def modulo(call: Call, a: Operand, b: Operand) -> Value:
    is_computed = as_value(a).node.op != "input" and not as_value(a).is_constant
    call.context.has_integer_remainder |= is_computed and not call.result.is_floating_point()
    if call.op.__name__.startswith("remainder"):
        return remainder(a, b)
    return a - truncate(as_value(a) / b) * b


@rule("pow")
def power(base: Operand, exponent: Operand) -> Value:
    x = as_value(base)
    if isinstance(exponent, Value) and exponent.is_constant and not exponent.rank:
        exponent = float(exponent.node.data)
    if not isinstance(exponent, (int, float)):
        return general_power(x, as_value(exponent))
    if exponent < 0:
        return 1 / power(x, -exponent)
    if exponent == 0:
        return where(as_value(0), x, 1)
    if exponent == 1:
        return x
    if exponent == 0.5:
        return x.sqrt()
    if not float(exponent).is_integer():
        return where(x.equals(0), 0, (where(x.equals(0), 1, x).log() * exponent).exp())
    half = power(x, exponent // 2)
    return half * half * x if exponent % 2 else half * half


def general_power(x: Value, exponent: Value) -> Value:
    is_zero = x.equals(0)
    magnitude = (where(is_zero, 1, x.abs()).log() * exponent).exp()
    if not x.dtype.is_floating_point and not exponent.dtype.is_floating_point:
        magnitude = (magnitude + 0.5).floor()
    parity = remainder(exponent.detach(), 2)
    sign = where(x < 0, where(parity.equals(0), 1, where(parity.equals(1), -1, math.nan)), 1)
    at_zero = where(exponent < 0, math.inf, where(exponent.equals(1), x, exponent.equals(0)))
    return where(is_zero, at_zero, magnitude * sign)


@rule("maximum max.other")
def maximum(a: Value, b: Value) -> Value:
    """A tie splits the gradient."""
    return where(a < b, b, where(b < a, a, a * 0.5 + b * 0.5))


@rule("minimum min.other")
def minimum(a: Value, b: Value) -> Value:
    return where(a < b, a, where(b < a, b, a * 0.5 + b * 0.5))


def slope_at_bound(name: str) -> float:
    x = torch.zeros([], requires_grad=True)
    getattr(torch, name)(x, 0.0).backward()
    return float(x.grad)


# They have changed between PyTorch's versions.
SLOPES_AT_BOUND = {name: slope_at_bound(name) for name in ("clamp", "clamp_min", "clamp_max")}


def limited(x: Value, low: Operand | None, high: Operand | None, name: str) -> Value:
    bounds = {key: bound for key, bound in (("min", low), ("max", high)) if bound is not None}
    are_numbers = all(isinstance(bound, (int, float)) for bound in bounds.values())
    if are_numbers and not SLOPES_AT_BOUND[name]:
        return between(x, **bounds)
    if low is not None:
        x = where(x < low, low, x) if are_numbers else maximum(x, as_value(low))
    if high is not None:
        x = where(x > high, high, x) if are_numbers else minimum(x, as_value(high))
    return x


def between(x: Value, min: Any = -math.inf, max: Any = math.inf) -> Value:
    """The slope is 0 at a bound."""
    bounds = {key: float(n) for key, n in (("min", min), ("max", max)) if math.isfinite(n)}
    return elementwise("clamp", x, **bounds) if bounds else x


@rule("expm1 special_expm1")
def expm1(x: Value) -> Value:
    near_zero = (x * 0.5).apply("tanh") * (x.exp() + 1)
    return where(x.abs() < 1, near_zero, x.exp() - 1)


@rule("asinh arcsinh")
def asinh(x: Value) -> Value:
    sign = where(x < 0, -1, 1)
    return (x * sign + x * x / ((x * x + 1).sqrt() + 1)).apply("log1p") * sign


@rule("xlogy special_xlogy")
def xlogy(x: Operand, y: Operand) -> Value:
    x, y = as_value(x), as_value(y)
    return x * where(x.equals(0) * (y <= 0), 1, y).log()


@rule("atan2 arctan2")
def angle(y: Value, x: Value) -> Value:
    """A rough start and steps of Newton's method, of which the last carries the gradient."""
    a, b = y.detach(), x.detach()
    length = a.abs() + b.abs()
    is_origin = length.equals(0)
    x = where(is_origin, 1, x)
    guess = (1 - x.detach() / where(is_origin, 1, length)) * where(a < 0, -math.pi / 2, math.pi / 2)
    for _ in range(3):
        guess = guess.detach()
        sin, cos = guess.apply("sin"), guess.apply("cos")
        guess = guess + (y * cos - x * sin) / (x * cos + y * sin)
    return guess


def both(a: Value, b: Value) -> Value:
    return is_true(a) * is_true(b)


def either(a: Value, b: Value) -> Value:
    return where(a, 1, is_true(b))


def bitwise(logic: Any) -> Any:
    def on_truth_values(*operands: Any) -> Any:
        if any(
            x.dtype != torch.bool if isinstance(x, Value) else x not in (0, 1) for x in operands
        ):
            raise Refusal("it is supported for tensors of `bool` only")
        return logic(*map(as_value, operands))

    return on_truth_values


for name in ("exp", "log", "log1p", "sqrt", "abs", "sin", "cos", "tanh", "erf"):
    rule(name)(functools.partial(elementwise, name))

rules(
    {
        "rsub": lambda a, b, alpha=1: subtract(b, a, alpha),
        "mul multiply": lambda a, b: as_value(a) * b,
        "neg negative": lambda x: -x,
        "reciprocal": lambda x: 1 / x,
        "rsqrt": lambda x: 1 / x.sqrt(),
        "square": lambda x: x * x,
        "floor_divide": lambda a, b: divide(a, b, "floor"),
        "floor": lambda x: flat_slope(x.floor(), x),
        "ceil": lambda x: flat_slope(-(-x).floor(), x),
        "trunc fix": lambda x: flat_slope(truncate(x), x),
        "sign sgn": lambda x: flat_slope((x > 0) - (x < 0), x),
        "log2": lambda x: x.log() / math.log(2),
        "log10": lambda x: x.log() / math.log(10),
        "exp2": lambda x: (x * math.log(2)).exp(),
        "erfc": lambda x: 1 - x.apply("erf"),
        "tan": lambda x: x.apply("sin") / x.apply("cos"),
        "sinh": lambda x: (expm1(x) - expm1(-x)) * 0.5,
        "cosh": lambda x: (x.exp() + (-x).exp()) * 0.5,
        "atanh": lambda x: (x.apply("log1p") - (-x).apply("log1p")) * 0.5,
        "atan arctan": lambda x: angle(x, as_value(1)),
        "asin arcsin": lambda x: angle(x, ((1 - x) * (1 + x)).sqrt()),
        "acos arccos": lambda x: angle(((1 - x) * (1 + x)).sqrt(), x),
        "lerp": lambda a, b, weight: a + (b - a) * weight,
        "addcmul": lambda x, a, b, value=1: x + a * b * value,
        "addcdiv": lambda x, a, b, value=1: x + a / b * value,
        "clamp clip": lambda x, min=None, max=None: limited(x, min, max, "clamp"),
        "clamp_min": lambda x, low: limited(x, low, None, "clamp_min"),
        "clamp_max": lambda x, high: limited(x, None, high, "clamp_max"),
        "eq": lambda a, b: a.equals(b),
        "ne not_equal": lambda a, b: 1 - a.equals(b),
        "lt less": lambda a, b: a < b,
        "le less_equal": lambda a, b: a <= b,
        "gt greater": lambda a, b: a > b,
        "ge greater_equal": lambda a, b: a >= b,
        "isnan": lambda x: 1 - x.equals(x),
        "isinf": lambda x: x.abs().equals(math.inf),
        "isposinf": lambda x: x.equals(math.inf),
        "isneginf": lambda x: x.equals(-math.inf),
        "isfinite": lambda x: x.abs() < math.inf,
        "logical_not": lambda x: x.equals(0),
        "logical_and": both,
        "logical_or": either,
        "logical_xor": lambda a, b: 1 - is_true(a).equals(is_true(b)),
        "bitwise_not": bitwise(lambda x: x.equals(0)),
        "bitwise_and __and__": bitwise(both),
        "bitwise_or __or__": bitwise(either),
        "bitwise_xor __xor__": bitwise(lambda a, b: 1 - a.equals(b)),
        "where.self where.Scalar where.ScalarSelf where.ScalarOther": where,
        "masked_fill": lambda x, mask, number: where(mask, number, x),
    }
)
