"""Each forward that no backward follows: its batch, its outputs, and the statistics it read."""

from __future__ import annotations

from typing import Any

import torch

from .. import frames, normalization, watched
from ..forwards import Backward, is_ordinary_call, tensors
from ..listener import Listener
from ..loaders import BATCH_SAMPLE
from ..reads import Later
from ..run import Run
from ..snapshot import Snapshot
from ..values import SAMPLE, digest_later

# Between two passes. An RL loop or a text generator makes thousands of calls there.
MAX_CALLS = 8
# With several ranks, this many evaluations store their statistics in full.
MAX_STORED = 4


class Evaluations(Listener):
    def __init__(self, run: Run) -> None:
        super().__init__(run)
        self.open: dict[str, Any] | None = None
        self.calls = 0
        self.waiting: list[tuple[dict[str, Any], Backward]] = []
        # The models whose statistics were stored, with the passes that followed.
        self.stored: set[tuple[str, int]] = set()

    def before_forward(self, module: Any, inputs: Any) -> None:
        self.open = None
        is_training = module.training and all(part.training for part in module.children())
        if self.calls >= MAX_CALLS or (is_training and torch.is_grad_enabled()):
            return
        if is_ordinary_call(module):
            self.calls += 1
            self.open = {"batch": _digest(tensors(inputs), BATCH_SAMPLE)}

    def after_forward(self, module: Any, outputs: Any) -> None:
        facts, self.open = self.open, None
        if facts is None:
            return
        owner = self.run.discovery.owner(module)
        # They are read now, since DDP broadcasts them inside the call.
        layers = [layer for layer in normalization.layers(module).values() if not layer.training]
        facts.update(
            before=self.run.passes,
            model=owner.name if owner else None,
            site=frames.users_line(),
            outputs=_digest(tensors(outputs)),
            statistics=_digest(normalization.statistics(layers)),
        )
        backward = Backward(outputs)
        if backward.is_possible:
            self.waiting.append((facts, backward))
            return
        if owner and layers and self.run.journal.ranks > 1:
            facts["values"] = self._store(owner)
        self.run.journal.write("evaluation", **facts)

    def after_backward(self) -> None:
        waiting, self.waiting, self.calls = self.waiting, [], 0
        for facts, backward in waiting:
            if not backward.has_come:
                self.run.journal.write("evaluation", **facts)

    def _store(self, owner: watched.Watched) -> list[dict[str, Any]]:
        model, occasion = owner.get(), (owner.name, self.run.passes)
        snapshot = Snapshot(self.run.discovery, self.run.plan.store)
        if len(self.stored) < MAX_STORED and occasion not in self.stored:
            self.stored.add(occasion)
            wanted = set(map(id, normalization.statistics(model.modules())))
            buffers = watched.buffers(model)[0].items()
            snapshot.keep("buffers", owner, (pair for pair in buffers if id(pair[1]) in wanted))
        return snapshot.values


def _digest(values: list[Any], sample: int = SAMPLE) -> Later[str] | None:
    return digest_later(values, sample) if values else None
