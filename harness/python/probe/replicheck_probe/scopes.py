"""The places that hold the script's variables: frames, modules, objects and small dictionaries."""

from __future__ import annotations

import logging
import sys
import types
from collections import Counter, deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import torch

from . import frames, walk

MAX_SCOPES = 4000
# A longer dictionary is one variable. A shorter one has a variable under each key.
MAX_KEYS = 16

_OPAQUE = (types.ModuleType, types.FrameType, logging.Logger, torch.Tensor, int, float, str, bytes)
# What PyTorch keeps in its own objects. It is put back with the object.
_OF_MODULE = frozenset(vars(torch.nn.Module()))
_OF_OPTIMIZER = frozenset(("state", "param_groups", "defaults"))


class Frozen(str):
    """Which of a model's parameters need no gradient, as one variable of the model."""

    names: list[str]

    @staticmethod
    def of(module: Any) -> Frozen:
        names = [name for name, value in module.named_parameters() if not value.requires_grad]
        more = f" and {len(names) - 1} more" if len(names) > 1 else ""
        frozen = Frozen(f"False in {names[0]}{more}" if names else "True")
        frozen.names = names
        return frozen

    def put_back(self, module: Any) -> None:
        names = set(self.names)
        for name, value in module.named_parameters():
            value.requires_grad_(name not in names)


@dataclass
class Scope:
    # What comes before a variable's key in its name. It is empty for the outermost frame.
    name: str
    holder: Any
    items: dict[str, Any]
    # It is one of the user's own module classes, or belongs to one.
    in_model: bool = False
    # It holds a function's or a file's variables. To read one that is missing is an error.
    is_code: bool = False

    def set(self, key: str, value: Any) -> None:
        holder = self.holder
        if isinstance(value, Frozen):
            value.put_back(holder)
        elif isinstance(holder, types.FrameType):
            frames.assign(holder, key, value)
        elif isinstance(holder, dict):
            holder[key] = value
        elif isinstance(holder, types.FunctionType):
            _cells(holder)[key].cell_contents = value
        elif isinstance(holder, type):
            setattr(holder, key, value)
        else:
            object.__setattr__(holder, key, value)


def is_record(value: Any) -> bool:
    """Whether it is a dictionary with a variable under each key."""
    is_small = issubclass(type(value), dict) and dict.__len__(value) <= MAX_KEYS
    return is_small and all(type(key) is str for key in dict.keys(value))


def of_script(names_each: int) -> list[Scope]:
    """An object is listed under its first `names_each` names, outer frames first."""
    return _search(_code_scopes(), names_each)


def of_object(thing: Any) -> list[Scope]:
    """Named after its class."""
    scope = _scope(type(thing).__name__, thing, in_model=False)
    return _search([scope] if scope else [], names_each=1)


def _code_scopes() -> Iterator[Scope]:
    own = frames.users_frames()
    if main := sys.modules.get("__main__"):
        yield Scope("", vars(main), _public(vars(main)), is_code=True)
    names: Counter[str] = Counter()
    for frame in own:
        name = frame.f_code.co_name
        if name != "<module>":
            names[name] += 1
            yield _frame_scope(name + "'" * (names[name] - 1) + "()", frame)
    for name, module in frames.users_modules():
        if module is not main and issubclass(type(module), types.ModuleType):
            yield Scope(name, vars(module), _public(walk.attributes(module)), is_code=True)


def _frame_scope(name: str, frame: types.FrameType) -> Scope:
    return Scope(name, frame, _public(frames.variables(frame)), is_code=True)


def _search(roots: Iterable[Scope], names_each: int) -> list[Scope]:
    found: list[Scope] = []
    visits: Counter[int] = Counter()
    for root in roots:
        queue = deque([(root, 0)])
        found.append(root)
        while queue and len(found) < MAX_SCOPES:
            outer, depth = queue.popleft()
            for key, thing in _things(outer) if depth < walk.DEPTH else ():
                if visits[id(thing)] >= names_each:
                    continue
                if scope := _scope(join(outer.name, key), thing, outer.in_model):
                    visits[id(thing)] += 1
                    if _is_module(thing) and not _is_module(outer.holder):
                        scope.items.setdefault("requires_grad", Frozen.of(thing))
                    found.append(scope)
                    queue.append((scope, depth + 1))
    return found


def _is_module(thing: Any) -> bool:
    return issubclass(type(thing), torch.nn.Module) and "_modules" in walk.attributes(thing)


def join(scope: str, key: str) -> str:
    return f"{scope}.{key}" if scope else key


def _things(scope: Scope) -> Iterator[tuple[str, Any]]:
    """What a scope holds, directly or in a short list or dictionary."""
    for key, value in scope.items.items():
        yield key, value
        kind = type(value)
        if kind in (list, tuple) and len(value) <= walk.MAX_ITEMS:
            yield from ((f"{key}.{index}", item) for index, item in enumerate(value))
        elif kind is dict and len(value) <= walk.MAX_ITEMS and not is_record(value):
            yield from ((f"{key}.{k}", item) for k, item in value.items() if type(k) in (str, int))


def _scope(name: str, thing: Any, in_model: bool) -> Scope | None:
    kind = type(thing)
    if thing is None or issubclass(kind, _OPAQUE):
        return None
    if issubclass(kind, dict):
        return Scope(name, thing, dict(dict.items(thing)), in_model) if is_record(thing) else None
    if issubclass(kind, type):
        return Scope(name, thing, _public(vars(thing))) if frames.is_users_class(thing) else None
    if kind is types.GeneratorType:
        is_users = thing.gi_frame and frames.is_users_file(thing.gi_code.co_filename)
        return _frame_scope(name, thing.gi_frame) if is_users else None
    if kind is types.FunctionType:
        items = dict(walk.closure(thing))
        return Scope(name, thing, items, is_code=True) if items else None
    items, is_users = _public(walk.attributes(thing)), frames.is_users_class(kind)
    children = items.get("_modules", {}) if issubclass(kind, torch.nn.Module) else {}
    if issubclass(kind, torch.nn.Module):
        items = {key: value for key, value in items.items() if key not in _OF_MODULE}
        in_model = is_users
    elif issubclass(kind, torch.optim.Optimizer):
        items = {key: value for key, value in items.items() if key not in _OF_OPTIMIZER}
    if not is_users:
        # To change a library's private attributes could break it.
        items = {key: value for key, value in items.items() if not key.startswith("_")}
        in_model = False
    is_empty = not (items or children or is_users or kind is types.SimpleNamespace)
    return None if is_empty else Scope(name, thing, {**children, **items}, in_model)


def _public(scope: Any) -> dict[str, Any]:
    pairs = list(scope.items())
    return {k: v for k, v in pairs if type(k) is str and not k.startswith("__") and k != "_"}


def _cells(function: types.FunctionType) -> dict[str, Any]:
    return dict(zip(function.__code__.co_freevars, function.__closure__ or ()))
