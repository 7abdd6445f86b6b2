"""The nodes of a graph, and its other operands, before they are numbered."""

from __future__ import annotations

import enum
from typing import Any, Sequence, Tuple

import torch
from graph.operations import compute
from torch import Tensor

Shape = Tuple[int, ...]

ACROSS_SAMPLES = ("batch_norm", "batch_sum", "random")
NO_GRADIENT = ("equal", "less", "less_equal", "floor", "stop_gradient", "argmax")


class Level(enum.IntEnum):
    """What a value depends on, as docs/graph.md defines it."""

    CONSTANT = 0
    SHARED = 1
    GROUP = 2
    SAMPLE = 3


class Node:
    """An operation, or a leaf whose `op` is `input`, `constant` or a tensor's role."""

    def __init__(
        self, op: str, operands: Sequence[Node], shape: Sequence[int], **settings: Any
    ) -> None:
        self.op, self.operands, self.shape, self.settings = op, operands, tuple(shape), settings
        self.level: Level = max((x.level for x in operands), default=Level.SHARED)
        if op in ("input", "random", "batch_norm"):
            self.level = Level.SAMPLE
        elif op in ("batch_sum", "constant"):
            self.level = Level.GROUP if op == "batch_sum" else Level.CONSTANT
        reached = op not in NO_GRADIENT and any(x.has_gradient for x in operands)
        self.has_gradient: bool = reached or op in ("parameter", "batch_norm")
        self.reshapes: dict[Shape, Node] = {self.shape: self}

    @property
    def data(self) -> Tensor:
        """A constant's elements, in float64."""
        return self.settings["data"]

    def reshaped(self, shape: Sequence[int]) -> Node:
        shape = tuple(shape)
        if shape not in self.reshapes:
            self.reshapes[shape] = make("reshape", [self], shape)
        return self.reshapes[shape]


def constant(data: Tensor) -> Node:
    return Node("constant", [], data.shape, data=data.detach().to(torch.float64))


def make(op: str, operands: Sequence[Node], shape: Sequence[int], **settings: Any) -> Node:
    """A new node, or its result if that is known already."""
    if op in ACROSS_SAMPLES or any(x.level != Level.CONSTANT for x in operands):
        return Node(op, operands, shape, **settings)
    written = {"op": op, "with": settings, "shape": list(shape)}
    return constant(compute(written, [x.data[None] for x in operands])[0])


def add_after_operands(node: Node, table: dict[Node, Any], value: Any) -> None:
    """Enters the node and all that it needs, where they are new, each after its operands."""
    pending = [node]
    while pending:
        new = [x for x in pending[-1].operands if x not in table]
        if new:
            pending.extend(reversed(new))
        else:
            table.setdefault(pending.pop(), value)
