"""The table of rules, and what a rule can ask about its call."""

from __future__ import annotations

import dataclasses
from typing import Any, Callable, NamedTuple, TypeVar

from ..batch_axis import Place, one_sample
from ..nodes import Node, Shape

Function = TypeVar("Function", bound=Callable[..., Any])


class Rule(NamedTuple):
    function: Callable[..., Any]
    # Its first argument is the `Call`.
    takes_call: bool
    # It accepts a `Folded` index that differs among the samples.
    takes_positions: bool


class Draw(NamedTuple):
    """A random tensor of the module, and the node that stands for it."""

    node: Node
    shape: Shape
    # None for a draw that the whole batch shares.
    place: Place | None


@dataclasses.dataclass
class Context:
    """What the rules know and find out about one graph."""

    fake_mode: Any
    module_name: Callable[[str], str]
    # The counter of each BatchNorm that counts its batches, by its running mean.
    counters: dict[str, str]
    # The running means of those with `momentum=None`.
    cumulative: set[str]
    draws: list[Draw] = dataclasses.field(default_factory=list)
    # The `batch_norm` nodes that update their statistics.
    updating: list[Node] = dataclasses.field(default_factory=list)
    # Whether it divides integers of the data with a remainder, as a hash does.
    has_integer_remainder: bool = False


class Call(NamedTuple):
    op: Any
    # What PyTorch says of the result: its shape and type.
    result: Any
    context: Context
    # Stores a new value in the argument at a position.
    write: Callable[[int, Any], None]

    def layout(self) -> tuple[Shape, Place | None]:
        """The first result's shape for one sample, and the axis of its samples."""
        first = self.result[0] if isinstance(self.result, (list, tuple)) else self.result
        return one_sample(first.shape)

    @property
    def shape(self) -> Shape:
        return self.layout()[0]


RULES: dict[str, Rule] = {}


def rule(names: str, call: bool = False, positions: bool = False) -> Callable[[Function], Function]:
    """Registers a function for operators, each as `name` or `name.overload`."""

    def register(function: Function) -> Function:
        RULES.update(dict.fromkeys(names.split(), Rule(function, call, positions)))
        return function

    return register


def rules(table: dict[str, Callable[..., Any]]) -> None:
    for names, function in table.items():
        rule(names)(function)


def find_rule(op: Any) -> Rule | None:
    name, _, overload = op.__name__.partition(".")
    if op.namespace != "aten":
        return None
    if name.startswith("__i") and op._schema.is_mutable:
        name = f"__{name[3:]}"
    elif not name.endswith("__"):
        name = name.rstrip("_")
    return RULES.get(f"{name}.{overload}") or RULES.get(name)
