"""How far a model and its averaged copies have moved."""

from __future__ import annotations

from typing import Any

import torch

from .. import normalization
from ..forwards import HALF_TYPES, largest_parameters, samples
from ..listener import Listener
from ..run import Run
from ..values import digest


class Averages(Listener):
    def __init__(self, run: Run) -> None:
        super().__init__(run)
        self.first_seen: dict[str, Any] = {}

    def before_backward(self, losses: Any) -> None:
        discovery = self.run.discovery
        if not self.run.is_inspected() or not discovery.of("average", "shadow"):
            return
        for entry, thing in discovery.of("model", "average", "shadow"):
            values = largest_parameters(thing)
            if not values or "sharded" in entry.traits:
                continue
            now = torch.cat([one.cpu().double() for one in samples(values)])
            first = self.first_seen.setdefault(entry.name, now)
            if len(now) != len(first) or len(now) == 0:
                continue
            parts = thing.modules() if isinstance(thing, torch.nn.Module) else ()
            statistics = normalization.statistics(parts)
            self.run.journal.write(
                "sign",
                kind="movement",
                before=self.run.passes,
                object=entry.name,
                moved=float((now != first).float().mean()),
                half_type=HALF_TYPES.get(values[0].dtype),
                statistics=digest(statistics) if statistics else None,
            )
