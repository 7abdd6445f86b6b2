"""A tensor of the module, as one sample sees it, and its elementwise arithmetic."""

from __future__ import annotations

import dataclasses
import functools
import math
import operator
from typing import Any, Iterable, Sequence, Union

import torch
from torch import Tensor

from .batch_axis import Place, Size
from .nodes import Level, Node, Shape, constant, make
from .refusal import MIXES_SAMPLES, Refusal


@dataclasses.dataclass(frozen=True, eq=False)
class Value:
    """`shape` is PyTorch's for a batch of one. The node has the same elements in any shape.

    So a reshape costs nothing, and the graph has no axis for the batch.
    """

    node: Node
    shape: Shape
    place: Place | None = None
    dtype: torch.dtype = torch.float32

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def is_constant(self) -> bool:
        return self.node.level == Level.CONSTANT

    @property
    def is_shared(self) -> bool:
        return self.node.level <= Level.SHARED and self.place is None

    def axis(self, dim: int) -> int:
        return dim % max(self.rank, 1)

    def has_batch_on(self, *dims: int) -> bool:
        return self.place is not None and self.place.axis in map(self.axis, dims)

    def within_sample(self, *dims: int) -> None:
        """Refuses an operator that works along `dims`, if the samples lie along one of them."""
        if self.has_batch_on(*dims):
            raise Refusal(MIXES_SAMPLES)

    def placed(self, place: Place | None) -> Value:
        return dataclasses.replace(self, place=place)

    def trimmed(self, keep: int = 0) -> Node:
        """The node in this shape, without leading axes of size 1, and with `keep` axes at least."""
        return self.node.reshaped(trim(self.shape, keep))

    def __add__(self, other: Operand) -> Value:
        return self if _is_number(other, 0) else elementwise("add", self, other)

    def __sub__(self, other: Operand) -> Value:
        return self if _is_number(other, 0) else elementwise("sub", self, other)

    def __mul__(self, other: Operand) -> Value:
        return self if _is_number(other, 1) else elementwise("mul", self, other)

    def __truediv__(self, other: Operand) -> Value:
        return self if _is_number(other, 1) else elementwise("div", self, other)

    __radd__, __rmul__ = __add__, __mul__

    def __rsub__(self, other: Operand) -> Value:
        return elementwise("sub", other, self)

    def __rtruediv__(self, other: Operand) -> Value:
        return elementwise("div", other, self)

    def __neg__(self) -> Value:
        return self * -1

    def __lt__(self, other: Operand) -> Value:
        return elementwise("less", self, other)

    def __le__(self, other: Operand) -> Value:
        return elementwise("less_equal", self, other)

    def __gt__(self, other: Operand) -> Value:
        return elementwise("less", other, self)

    def __ge__(self, other: Operand) -> Value:
        return elementwise("less_equal", other, self)

    def __bool__(self) -> bool:
        raise TypeError("a tensor stands where a Python number is needed")

    def equals(self, other: Operand) -> Value:
        return elementwise("equal", self, other)

    def apply(self, op: str) -> Value:
        return elementwise(op, self)

    def exp(self) -> Value:
        return self.apply("exp")

    def log(self) -> Value:
        return self.apply("log")

    def sqrt(self) -> Value:
        return self.apply("sqrt")

    def abs(self) -> Value:
        return self.apply("abs")

    def floor(self) -> Value:
        return self.apply("floor")

    def detach(self) -> Value:
        return self.apply("stop_gradient") if self.node.has_gradient else self


Operand = Union[Value, Size, float]


def _is_number(operand: Operand, number: float) -> bool:
    return isinstance(operand, (int, float)) and operand == number


def trim(shape: Sequence[int], keep: int = 0) -> Shape:
    start = 0
    while start < len(shape) - keep and shape[start] == 1:
        start += 1
    return tuple(shape[start:])


def of_tensor(tensor: Tensor, place: Place | None = None) -> Value:
    return Value(constant(tensor), tuple(tensor.shape), place, tensor.dtype)


def full(shape: Sequence[int], number: float) -> Value:
    return of_tensor(torch.tensor(float(number), dtype=torch.float64).expand(*shape, 1)[..., 0])


def as_value(operand: Operand) -> Value:
    if isinstance(operand, Value):
        return operand
    if isinstance(operand, Size):
        return _of_expression(operand.expression, operand)
    return full((), operand)


def batch_sum(x: Value) -> Value:
    node = x.trimmed()
    return Value(make("batch_sum", [node], node.shape), x.shape)


def _of_expression(expression: Any, whole: Size) -> Value:
    whole.at(2)  # It refuses numbers that come from data.
    if expression.is_number:
        return full((), float(expression))
    if expression.is_Symbol:
        return batch_sum(full((), 1))
    parts = [_of_expression(part, whole) for part in expression.args]
    kind = type(expression).__name__
    if kind in ("Add", "Mul"):
        return functools.reduce(operator.add if kind == "Add" else operator.mul, parts)
    if kind in ("IntTrueDiv", "FloatTrueDiv"):
        return parts[0] / parts[1]
    if kind in ("FloorDiv", "CleanDiv"):
        return (parts[0] / parts[1]).floor()
    if kind in ("Pow", "FloatPow", "PowByNatural"):
        return (parts[0].log() * parts[1]).exp()
    if kind == "OpaqueUnaryFn_sqrt":
        return parts[0].sqrt()
    if kind == "ToFloat":
        return parts[0]
    raise Refusal(f"it computes `{kind}` of the batch's size")


def common_place(values: Iterable[Value], rank: int) -> Place | None:
    """Where the samples are in a result of `rank` axes, to which `values` are broadcast."""
    places = {x.place.moved(rank - x.rank) for x in values if x.place is not None}
    known = {place for place in places if place.inner is not None}
    if len({place.axis for place in places}) > 1 or len(known) > 1:
        raise Refusal(MIXES_SAMPLES)
    return next(iter(known or places), None)


def broadcast(*shapes: Sequence[int]) -> Shape:
    rank = max(map(len, shapes))
    padded = [(1,) * (rank - len(shape)) + tuple(shape) for shape in shapes]
    return tuple(max(sizes) for sizes in zip(*padded))


def elementwise(op: str, *operands: Operand, **settings: Any) -> Value:
    values = [as_value(operand) for operand in operands]
    shape = broadcast(*(x.shape for x in values))
    large = [x for x in values if x.size > 1]
    if large and all(x.size == math.prod(shape) for x in large):
        # Nothing but numbers is broadcast, so the shape that the nodes have will do.
        stored = large[0].node.shape
        nodes = [x.node.reshaped(stored if x.size > 1 else ()) for x in values]
    else:
        stored, nodes = trim(shape), [x.trimmed() for x in values]
    return Value(make(op, nodes, stored, **settings), shape, common_place(values, len(shape)))


def where(condition: Value, a: Operand, b: Operand) -> Value:
    return elementwise("where", condition, a, b)
