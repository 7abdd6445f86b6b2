"""Parameters that get gradients, that no optimizer holds, and that do not change."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from .. import watched
from ..listener import Listener
from ..run import Run
from ..values import dense, digest


class Unoptimized(Listener):
    def __init__(self, run: Run) -> None:
        super().__init__(run)
        self.steps = 0
        # By object and key: the parameter's address, and its digest when it was first seen.
        self.suspects: dict[tuple[str, str], tuple[int, str]] = {}
        self.cleared: set[tuple[str, str]] = set()
        self.written: list[tuple[str, str]] = []

    def before_step(self, optimizer: Any) -> None:
        if self.run.passes == 0:
            return
        self.steps += 1
        if self.run.is_inspected(self.steps):
            found = self._inspect(optimizer)
        elif self.written:
            found = self.written
        else:
            return
        # A script may hand them to an optimizer at any time.
        held = set(map(id, watched.optimized(optimizer)))
        self.cleared.update(key for key, (address, _) in self.suspects.items() if address in held)
        found = [key for key in found if key not in self.cleared]
        if found != self.written:
            self.written = found
            listed = [{"part": "parameters", "object": name, "key": key} for name, key in found]
            self.run.journal.write(
                "sign", kind="unoptimized", before=self.run.passes, tensors=listed
            )

    def _inspect(self, optimizer: Any) -> list[tuple[str, str]]:
        """Those that are as they were at an earlier inspection."""
        unchanged = list(self.written)
        for key, value in self._with_gradients(optimizer):
            now = digest([value])
            if key not in self.suspects:
                self.suspects[key] = id(value), now
            elif self.suspects[key][1] != now:
                self.cleared.add(key)
            elif key not in unchanged and self.steps >= 4:
                unchanged.append(key)
        return unchanged

    def _with_gradients(self, optimizer: Any) -> Iterator[tuple[tuple[str, str], Any]]:
        discovery = self.run.discovery
        optimizers = [optimizer, *(one for _, one in discovery.of("optimizer"))]
        held = {id(value): value for one in optimizers for value in watched.optimized(one)}
        stepped = {address: value for address, value in held.items() if value.grad is not None}
        # A copy that is not trained, such as a target network, may get gradients that nobody wants.
        models = discovery.of("model") if stepped else discovery.of("model", "average")
        owned = {id(value) for _, model in models for value in model.parameters()}
        # Other tensors stand for the model's in the optimizer: master weights, or shards.
        if any(address not in owned and value.numel() > 1 for address, value in stepped.items()):
            return
        for entry, model in models:
            names = {id(value): key for key, value in watched.parameters(model).items()}
            # A layer in evaluation mode is frozen on purpose.
            for layer in (part for part in model.modules() if part.training):
                for value in layer.parameters(recurse=False):
                    is_free = id(value) not in held and value.is_leaf and value.grad is not None
                    if is_free and id(value) in names and dense(value.grad).any():
                        yield (entry.name, names[id(value)]), value
        for entry in discovery.free:
            value = entry.get()
            is_free = value is not None and id(value) not in held and id(value) not in owned
            if is_free and value.grad is not None and dense(value.grad).any():
                yield (entry.name, ""), value
