"""Lets an optimizer make a step with the leading run's hyperparameters.

Otherwise a different learning rate would hide every other difference in the update.
"""

from __future__ import annotations

import math
import numbers
from typing import Any

import torch

# Any other that is zero, such as `momentum`, may decide which state the optimizer has.
_MAY_BE_ZERO = ("lr", "weight_decay")


def listed(optimizer: Any, names: dict[int, str]) -> list[dict[str, Any]]:
    """For each group, the names of its parameters and those of its values that are numbers."""
    return [
        {"names": _names(group, names), "values": _values(group)}
        for group in optimizer.param_groups
    ]


class Taken:
    """`groups` is what the leading run has listed, and `names` are its names by address."""

    def __init__(
        self, optimizer: Any, groups: list[dict[str, Any]], names: dict[int, str], rtol: float
    ) -> None:
        # A group, a key, the script's own value, and the one in its place.
        self.changes: list[tuple[dict[str, Any], str, Any, Any]] = []
        for group in optimizer.param_groups:
            held = set(_names(group, names))
            others = [one["values"] for one in groups if held.intersection(one["names"])]
            for key, own in _values(group).items():
                theirs = others[0].get(key, []) if others else []
                is_clear = len(theirs) == len(own) and all(o.get(key) == theirs for o in others)
                is_safe = key in _MAY_BE_ZERO or (any(own) and any(theirs))
                is_close = all(math.isclose(a, b, rel_tol=rtol) for a, b in zip(own, theirs))
                if is_clear and is_safe and not is_close:
                    self.changes.append((group, key, group[key], _like(group[key], theirs)))

    def apply(self) -> None:
        for group, key, _, theirs in self.changes:
            group[key] = theirs

    def undo(self) -> None:
        for group, key, own, theirs in self.changes:
            # Some optimizers keep their counts in the group.
            if group.get(key) is theirs:
                group[key] = own


def _names(group: dict[str, Any], names: dict[int, str]) -> list[str]:
    return [names[id(value)] for value in group["params"] if id(value) in names]


def _values(group: dict[str, Any]) -> dict[str, list[float]]:
    found = {}
    for key, value in group.items():
        items = value if type(value) in (tuple, list) else [value]
        if type(key) is str and key != "params" and items and all(map(_is_number, items)):
            found[key] = [one if type(one) is int else float(one) for one in items]
    return found


def _is_number(value: Any) -> bool:
    if isinstance(value, torch.Tensor):
        return bool(value.numel() == 1)
    return isinstance(value, numbers.Real) and not isinstance(value, bool)


def _like(own: Any, values: list[float]) -> Any:
    if type(own) in (tuple, list):
        return type(own)(_like(one, [value]) for one, value in zip(own, values))
    return torch.full_like(own, values[0]) if isinstance(own, torch.Tensor) else values[0]
