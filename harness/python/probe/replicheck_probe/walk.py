"""Every object that the running script can reach, under the name that it has there."""

from __future__ import annotations

import functools
import logging
import types
from collections import deque
from collections.abc import Iterable, Iterator
from typing import Any

import torch

from . import frames

DEPTH = 7
MAX_OBJECTS = 50_000
# A longer list or dictionary is data, not a place where training state is kept.
MAX_ITEMS = 128

_ATOMS = (int, float, str, bytes, type(None), types.ModuleType, types.FrameType, logging.Logger)


def attributes(thing: Any) -> dict[str, Any]:
    """An object's own attributes, read without running any of its code."""
    try:
        found = dict(object.__getattribute__(thing, "__dict__"))
    except (AttributeError, TypeError):
        found = {}
    if "__slots__" in vars(type(thing)):
        for name, slot in vars(type(thing)).items():
            if isinstance(slot, types.MemberDescriptorType):
                try:
                    found[name] = slot.__get__(thing)
                except AttributeError:
                    continue
    return found


def reachable() -> Iterator[tuple[str, Any]]:
    """Shortest names first, and those in the user's code before those in a library's."""
    own = frames.users_frames()
    scopes = [frames.variables(frame) for frame in own] + [frame.f_globals for frame in own]
    users = [pair for scope in scopes for pair in _variables(scope)]
    for name, module in frames.users_modules():
        users += [(f"{name}.{key}", value) for key, value in _variables(attributes(module))]
    libraries = [pair for frame in frames.stack() for pair in _variables(frames.variables(frame))]
    # The objects are held, so that no other takes the address of one.
    named: dict[int, Any] = {}
    for roots in (users, libraries[::-1]):
        queue = deque((name, value, 0) for name, value in roots)
        # What lay too deep below the user's variables may be near a library's.
        seen: set[int] = set()
        while queue and len(seen) < MAX_OBJECTS:
            name, thing, depth = queue.popleft()
            if id(thing) in seen or issubclass(type(thing), _ATOMS):
                continue
            seen.add(id(thing))
            if id(thing) not in named:
                named[id(thing)] = thing
                yield name, thing
            if depth < DEPTH:
                queue += [
                    (f"{name}.{key}", item, depth + 1)
                    for key, item in _inside(thing)
                    if not issubclass(type(item), _ATOMS)
                ]


def _variables(scope: Any) -> Iterator[tuple[str, Any]]:
    for name, value in list(scope.items()):
        if name == "self":
            yield from attributes(value).items()
        if isinstance(name, str) and not name.startswith("__"):
            yield name, value


def _inside(thing: Any) -> Iterable[tuple[Any, Any]]:
    kind = type(thing)
    if issubclass(kind, torch.Tensor):
        return ()
    if issubclass(kind, type):
        return list(vars(thing).items()) if frames.is_users_class(thing) else ()
    if issubclass(kind, dict):
        items = list(dict.items(thing)) if dict.__len__(thing) <= MAX_ITEMS else []
        return [(key, item) for key, item in items if isinstance(key, (str, int))]
    if issubclass(kind, (list, tuple)):
        return enumerate(thing) if len(thing) <= MAX_ITEMS else ()
    if kind is types.FunctionType:
        return closure(thing)
    if kind is types.MethodType:
        return [("__self__", thing.__self__)]
    if kind is types.GeneratorType:
        # A library's holds only what it made for one epoch.
        is_users = thing.gi_frame and frames.is_users_file(thing.gi_code.co_filename)
        return _variables(frames.variables(thing.gi_frame)) if is_users else ()
    if kind is functools.partial:
        return [("func", thing.func), *enumerate(thing.args), *thing.keywords.items()]
    found = attributes(thing)
    if issubclass(kind, torch.nn.Module):
        children = found.pop("_modules", {})
        found.pop("_parameters", None)
        found.pop("_buffers", None)
        return [*children.items(), *((k, v) for k, v in found.items() if "_hooks" not in k)]
    return found.items()


def closure(function: types.FunctionType) -> Iterator[tuple[str, Any]]:
    if frames.is_users_file(function.__code__.co_filename):
        for name, cell in zip(function.__code__.co_freevars, function.__closure__ or ()):
            try:
                yield name, cell.cell_contents
            except ValueError:
                continue
