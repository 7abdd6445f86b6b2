"""Each forward that no backward follows: its batch, its outputs, and the statistics it read."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import torch

from .. import frames, normalization, watched
from ..forwards import Backward, is_ordinary_call, samples, tensors
from ..listener import Listener
from ..loaders import BATCH_SAMPLE
from ..run import Run
from ..snapshot import Snapshot
from ..values import digest

# Between two passes. An RL loop or a text generator makes thousands of calls there.
MAX_CALLS = 8
# With several ranks, this many evaluations store their statistics in full.
MAX_STORED = 4


@dataclass
class Call:
    facts: dict[str, Any]
    # Samples of tensors, of which a digest is made only if no backward comes.
    parts: dict[str, list[Any]]
    backward: Backward


class Evaluations(Listener):
    def __init__(self, run: Run) -> None:
        super().__init__(run)
        self.batch: list[Any] | None = None
        self.calls = 0
        self.waiting: list[Call] = []
        # The models whose statistics were stored, with the passes that followed.
        self.stored: set[tuple[str, int]] = set()

    def before_forward(self, module: Any, inputs: Any) -> None:
        self.batch = None
        is_training = module.training and all(part.training for part in module.children())
        if self.calls >= MAX_CALLS or (is_training and torch.is_grad_enabled()):
            return
        if is_ordinary_call(module):
            self.calls += 1
            self.batch = samples(tensors(inputs), BATCH_SAMPLE)

    def after_forward(self, module: Any, outputs: Any) -> None:
        batch, self.batch = self.batch, None
        if batch is None:
            return
        owner = self.run.discovery.owner(module)
        # They are read now, since DDP broadcasts them inside the call.
        layers = [layer for layer in normalization.layers(module).values() if not layer.training]
        facts: dict[str, Any] = {
            "before": self.run.passes,
            "model": owner.name if owner else None,
            "site": frames.users_line(),
        }
        parts = {
            "batch": batch,
            "outputs": samples(tensors(outputs)),
            "statistics": samples(normalization.statistics(layers)),
        }
        call = Call(facts, parts, Backward(outputs))
        if call.backward.is_possible:
            self.waiting.append(call)
            return
        if owner and layers and self.run.journal.ranks > 1:
            facts["values"] = self._store(owner)
        self._write(call)

    def after_backward(self) -> None:
        waiting, self.waiting, self.calls = self.waiting, [], 0
        for call in waiting:
            if not call.backward.has_come:
                self._write(call)

    def _store(self, owner: watched.Watched) -> list[dict[str, Any]]:
        model, occasion = owner.get(), (owner.name, self.run.passes)
        snapshot = Snapshot(self.run.discovery, self.run.plan.store)
        if len(self.stored) < MAX_STORED and occasion not in self.stored:
            self.stored.add(occasion)
            wanted = set(map(id, normalization.statistics(model.modules())))
            buffers = watched.buffers(model)[0].items()
            snapshot.keep("buffers", owner, (pair for pair in buffers if id(pair[1]) in wanted))
        return snapshot.values

    def _write(self, call: Call) -> None:
        digests = {key: digest(part, BATCH_SAMPLE) for key, part in call.parts.items() if part}
        self.run.journal.write("evaluation", **call.facts, **digests)
