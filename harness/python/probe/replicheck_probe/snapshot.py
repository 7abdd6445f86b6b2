"""The state of the watched objects at one time: always as digests, and sometimes in full."""

from __future__ import annotations

import itertools
from collections.abc import Iterable
from typing import Any

import torch

from . import watched
from .discovery import Discovery
from .reads import Later
from .values import dense, digest_later, stored
from .watched import Watched

HOLDING_PARAMETERS = ("model", "average", "parameter", "shadow")


class Snapshot:
    def __init__(self, discovery: Discovery, store: str | None) -> None:
        self.discovery = discovery
        self.store = store
        # For each part of the state, each object's digest.
        self.digests: dict[str, dict[str, Later[str] | str]] = {}
        self.values: list[dict[str, Any]] = []

    def set_digest(self, part: str, entry: Watched, text: Later[str] | str) -> None:
        self.digests.setdefault(part, {})[entry.name] = text

    def keep(self, part: str, entry: Watched, values: Iterable[tuple[str, Any]]) -> None:
        if self.store is not None:
            for key, value in values:
                facts = stored(value, self.store)
                self.values.append({"part": part, "object": entry.name, "key": key, **facts})

    def add(self, part: str, entry: Watched, values: dict[str, Any]) -> None:
        self.set_digest(part, entry, digest_later(values.values()))
        self.keep(part, entry, values.items())

    def before_forward(self) -> Snapshot:
        """What a forward pass changes."""
        for entry, module in self.discovery.of("model", "average"):
            saved, unsaved = watched.buffers(module)
            self.add("buffers", entry, saved)
            self.set_digest("unsaved_buffers", entry, digest_later(unsaved))
            self.set_digest("mode", entry, watched.mode(module))
        self.digests["generator"] = {**generators(self.discovery)}
        return self

    def before_backward(self) -> None:
        """The rest. Taken this late, it shows an initialisation inside the forward pass too."""
        for entry, thing in self.discovery.of(*HOLDING_PARAMETERS):
            self.add("parameters", entry, watched.parameters(thing))
        for entry, thing in self.discovery.of("scheduler", "scaler"):
            self.set_digest("state", entry, watched.state_digest(thing))
            if self.store is not None:
                self.keep("state", entry, watched.plain_state(thing).items())
        for entry, optimizer in self.discovery.of("optimizer"):
            self._optimizer(entry, optimizer)

    def _optimizer(self, entry: Watched, optimizer: Any) -> None:
        names = self.discovery.names
        # This digest only has to tell one step from another, and a few tensors do that.
        few = itertools.islice(watched.optimizer_state(optimizer, names), 8)
        self.set_digest("optimizer_state", entry, digest_later(value for _, value in few))
        self.keep("optimizer_state", entry, watched.optimizer_state(optimizer, names))
        self.keep("devices", entry, watched.other_devices(optimizer, names))
        if self.store is not None:
            pending = watched.gradients(optimizer, names).items()
            self.keep(
                "pending_gradients", entry, (pair for pair in pending if torch.any(dense(pair[1])))
            )


def generators(discovery: Discovery) -> dict[str, str]:
    return {entry.name: watched.generator_digest(one) for entry, one in discovery.of("generator")}
