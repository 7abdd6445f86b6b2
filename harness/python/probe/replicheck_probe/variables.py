"""Variables that hold data: numbers, flags, text, tensors, arrays, and containers of those."""

from __future__ import annotations

import dataclasses
import hashlib
import numbers
from collections import deque
from collections.abc import Iterator
from typing import Any

import torch

from . import pickles, scopes, walk, watched, whole_state
from .discovery import Discovery
from .scopes import Frozen, Scope
from .values import dense, describe, digest

# A larger variable is left out. It is nearly always the data set.
MAX_LEAVES = 50_000
MAX_ELEMENTS = 2**24
# For all variables at one moment.
BUDGET = 2**26

_SEQUENCES = (list, tuple, deque)
_LEAF_COST = 256


class _NotData(Exception):
    pass


class _ByParameter(dict):  # type: ignore[type-arg]
    """A dictionary whose keys were parameters, under their names."""


class Reader:
    """Describes variables at one moment, and stores their values if there is a store."""

    def __init__(self, discovery: Discovery, store: str | None, budget: int = BUDGET) -> None:
        # Tensors at these addresses belong to a model or an optimizer, and are compared there.
        self.watched_memory = whole_state.memory(discovery)
        self.names = discovery.names
        self.store = store
        self.budget = budget
        # By address. The value is held, so that no other takes its address.
        self.known: dict[int, tuple[Any, dict[str, Any] | None]] = {}

    def variables(self, found: list[Scope]) -> list[dict[str, Any]]:
        """Numbers come first, and the largest values last, when the budget may be used up."""
        places = [(scope, key, value) for scope in found for key, value in scope.items.items()]
        variables = []
        for scope, key, value in sorted(places, key=lambda place: _length(place[2])):
            if id(value) not in self.known:
                self.known[id(value)] = (value, self._describe(value))
            if facts := self.known[id(value)][1]:
                place = {"in_code": scope.is_code, "in_model": scope.in_model}
                variables.append({"scope": scope.name, "key": key, **place, **facts})
        return variables

    def _describe(self, value: Any) -> dict[str, Any] | None:
        if scopes.is_record(value):
            return {"kind": "other", "digest": "", "text": _text(value), "file": None}
        if issubclass(type(value), dict) and all(id(key) in self.names for key in dict.keys(value)):
            value = _ByParameter({self.names[id(key)]: item for key, item in dict.items(value)})
        hasher, size = hashlib.sha256(), 0
        try:
            for count, leaf in enumerate(_leaves(value, depth=6)):
                size += _LEAF_COST + (_length(leaf) if _is_array(leaf) else 0)
                if count > MAX_LEAVES or size > min(MAX_ELEMENTS, self.budget):
                    return None
                hasher.update(self._bytes(leaf) + b"\0")
        except _NotData:
            return None
        self.budget -= size
        return {
            "kind": _kind(value),
            "digest": hasher.hexdigest()[:16],
            "text": _text(value),
            "file": pickles.dump(value, self.store) if self.store else None,
        }

    def _bytes(self, leaf: Any) -> bytes:
        if issubclass(type(leaf), torch.Tensor):
            is_plain = type(leaf) in (torch.Tensor, torch.nn.Parameter)
            if not is_plain or leaf.layout != torch.strided or leaf.is_meta:
                raise _NotData
            if leaf.numel() and dense(leaf).data_ptr() in self.watched_memory:
                raise _NotData
            return f"{tuple(leaf.shape)} {digest([leaf], sample=MAX_ELEMENTS)}".encode()
        if _is_array(leaf):
            return bytes(leaf.tobytes())
        return describe(leaf.names if isinstance(leaf, Frozen) else leaf).encode(errors="replace")


def put_back(scope: Scope, key: str, value: Any, discovery: Discovery) -> None:
    """A container is filled, since other names may refer to it. A tensor's memory is left alone,
    since it may be a view of the data set."""
    old: Any = scope.items.get(key)
    is_like = type(old) is type(value)
    if isinstance(value, _ByParameter):
        owners = discovery.of("model", "parameter")
        live = [one for _, thing in owners for one in watched.parameters(thing).values()]
        by_name = {discovery.names.get(id(one)): one for one in live}
        value = {by_name[name]: item for name, item in value.items() if name in by_name}
        is_like = isinstance(old, dict)
    if is_like and isinstance(old, (list, deque)):
        old.clear()
        old.extend(value)
    elif is_like and isinstance(old, (dict, set)):
        old.clear()
        old.update(value)
    elif is_like and isinstance(old, torch.Tensor) and old.requires_grad:
        old.data = value.detach()
    else:
        scope.set(key, value)


def _leaves(value: Any, depth: int, in_sequence: bool = False) -> Iterator[Any]:
    kind = type(value)
    if value is None or issubclass(kind, (numbers.Number, str)) or _is_array(value):
        yield value
    elif depth and issubclass(kind, (*_SEQUENCES, set, frozenset, dict)):
        if len(value) > MAX_LEAVES:
            raise _NotData
        yield len(value)
        items = value.items() if isinstance(value, dict) else value
        for item in sorted(items, key=str) if isinstance(value, (set, frozenset)) else items:
            yield from _leaves(item, depth - 1, in_sequence=True)
    elif depth and in_sequence and dataclasses.is_dataclass(kind):
        yield from _leaves(list(walk.attributes(value).values()), depth)
    else:
        raise _NotData


def _is_array(value: Any) -> bool:
    kind = type(value)
    is_numpy = kind.__module__ == "numpy" and kind.__name__ in ("ndarray", "bool", "bool_")
    return issubclass(kind, torch.Tensor) or (is_numpy and not value.dtype.hasobject)


def _length(value: Any) -> int:
    if _is_array(value):
        return int(dense(value).numel() if isinstance(value, torch.Tensor) else value.size)
    return len(value) if type(value) in (*_SEQUENCES, set, dict) else 0


def _kind(value: Any) -> str:
    if value is None or (isinstance(value, (bool, str)) and not isinstance(value, Frozen)):
        return "setting"
    return "integer" if isinstance(value, numbers.Integral) else "other"


def _text(value: Any) -> str:
    if isinstance(value, Frozen):
        return str(value)
    if isinstance(value, _ByParameter):
        return f"a dict of length {len(value)}"
    if _is_array(value) and _length(value) != 1:
        noun = "a tensor" if isinstance(value, torch.Tensor) else "an array"
        return f"{noun} of shape {list(value.shape)}"
    if isinstance(value, (*_SEQUENCES, set, frozenset, dict)):
        return f"a {type(value).__name__} of length {len(value)}"
    return repr(value[:40]) if isinstance(value, str) else describe(value)[:40]
