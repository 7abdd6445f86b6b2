"""The script's own integers, some of which count steps, epochs or samples."""

from __future__ import annotations

import types
from collections.abc import Iterator
from typing import Any

from .. import frames, walk
from ..listener import Listener
from ..run import Run
from ..watched import Watched

MAX_COUNTERS = 256


class Counters(Listener):
    def __init__(self, run: Run) -> None:
        super().__init__(run)
        self.known: dict[str, int] = {}

    def before_backward(self, losses: Any) -> None:
        before, self.known = self.known, _read(self.run.discovery.holders)
        changed = {name: value for name, value in self.known.items() if before.get(name) != value}
        if changed:
            self.run.journal.write("counters", changed=changed)


def _read(holders: list[Watched]) -> dict[str, int]:
    found: dict[str, int] = {}
    scopes = [("", frames.variables(frame)) for frame in frames.users_frames()]
    scopes += [("", dict(frame.f_globals)) for frame in frames.users_frames()[-1:]]
    for holder in holders:
        prefix = "" if holder.name == "self" else f"{holder.name}."
        scopes.append((prefix, walk.attributes(holder.get())))
    for prefix, scope in scopes:
        for name, value in _integers(prefix, scope, nested=True):
            if len(found) < MAX_COUNTERS:
                found.setdefault(name, value)
    return found


def _integers(prefix: str, scope: dict[Any, Any], nested: bool) -> Iterator[tuple[str, int]]:
    for name, value in scope.items():
        if not isinstance(name, str) or name.startswith("__") or name == "_":
            continue
        if type(value) is int and abs(value) < 2**63:
            yield prefix + name, value
        elif nested and type(value) in (dict, types.SimpleNamespace):
            inner = value if type(value) is dict else vars(value)
            # A dictionary with tensors in it is a checkpoint: a copy of the past, not a counter.
            if len(inner) <= 32 and all(type(item) in _PLAIN for item in inner.values()):
                yield from _integers(f"{prefix}{name}.", inner, nested=False)


_PLAIN = (int, float, bool, str, list, type(None))
