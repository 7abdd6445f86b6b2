"""What the script restores as it starts, and what it changes again before it trains."""

from __future__ import annotations

import weakref
from typing import Any

import torch

from .. import frames, watched
from ..listener import Listener
from ..run import WARM_UP, Run
from ..values import digest

MAX_LOADS = 256


class Loads(Listener):
    def __init__(self, run: Run) -> None:
        super().__init__(run)
        self.loads: list[tuple[Any, dict[str, Any]]] = []
        # Each parameter's digest as it was last loaded, by its address.
        self.as_loaded: dict[int, str] = {}
        # Where the script has set each global generator since the last pass.
        self.generators_set: dict[str, str] = {}

    def after_load(self, thing: Any, result: Any) -> None:
        if self.run.passes >= WARM_UP or len(self.loads) >= MAX_LOADS:
            return
        if isinstance(thing, torch.nn.Module):
            self.as_loaded.update((id(value), digest([value])) for value in thing.parameters())
        facts = {
            "site": frames.users_line(),
            "unexpected": list(getattr(result, "unexpected_keys", ())),
            "missing": list(getattr(result, "missing_keys", ())),
        }
        self.loads.append((weakref.ref(thing), facts))

    def after_set_state(self, state: Any, result: None, generator: str) -> None:
        # Libraries also put generators back, around a compilation or a sanity check.
        if self.run.passes < WARM_UP and frames.is_called_by_user():
            self.generators_set[generator] = frames.users_line()

    def after_step(self, optimizer: Any) -> None:
        if self.run.passes > 0:
            self.as_loaded = {}

    def before_backward(self, losses: Any) -> None:
        """Objects have no names until the discovery that follows their loading."""
        journal, discovery = self.run.journal, self.run.discovery
        loads, self.loads = self.loads, []
        for reference, facts in loads:
            thing = reference()
            is_module = isinstance(thing, torch.nn.Module)
            entry = discovery.owner(thing) if is_module else discovery.entry(thing)
            if thing is not None and entry:
                journal.write("load", object=entry.name, before=self.run.passes, **facts)
        if changed := self._changed_parameters():
            journal.write("changed_after_load", parameters=changed)
        if self.generators_set:
            journal.write("generators_set", sites=self.generators_set)
            self.generators_set = {}

    def _changed_parameters(self) -> list[str]:
        """Those that have changed since they were loaded, with no optimizer step."""
        loaded, self.as_loaded = self.as_loaded, {}
        models = self.run.discovery.of("model") if loaded else []
        return [
            key
            for _, module in models
            for key, value in watched.parameters(module).items()
            if id(value) in loaded and loaded[id(value)] != digest([value])
        ]
