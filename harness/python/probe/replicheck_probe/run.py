"""What all listeners share: the plan, the script's objects, and how far the training is.

The unit is a pass: one backward, with the forward that led to it. A step may take several passes,
or be skipped, so nothing here depends on how the script's loop is built.
"""

from __future__ import annotations

from typing import Any

from .discovery import Discovery
from .journal import Journal, Plan
from .loaders import Loaders

# A script may warm up for a few passes before it loads its checkpoint.
WARM_UP = 32


class Run:
    def __init__(self, folder: str) -> None:
        self.journal = Journal(folder)
        self.plan = Plan.read(folder)
        self.discovery = Discovery()
        self.loaders = Loaders()
        self.passes = self.steps = 0
        # There has been a pass since the last step.
        self.step_is_open = False
        # The passes whose full state is stored.
        self.full_state_at = set(self.plan.full_state_at)
        # The step in progress as the leading run counts it, if this run leads or follows.
        self.shared_step: int | None = None
        self.discovered_at = -1
        self.objects: list[dict[str, Any]] = []

    def discover(self) -> None:
        """Searches for the script's objects, and lists them if they have changed."""
        self.discovery.search()
        self.discovered_at = self.passes
        objects = [
            {"name": entry.name, "kind": entry.kind, "class": entry.type, "traits": entry.traits}
            for entry in self.discovery.objects
        ]
        if objects != self.objects:
            self.objects = objects
            self.journal.write("objects", objects=objects)

    def close_step(self) -> None:
        self.steps += self.step_is_open
        self.step_is_open = False

    def is_inspected(self, count: int | None = None) -> bool:
        """Whether costly things are read in this pass: in the first few, then ever less often."""
        count = self.passes if count is None else count
        return count & (count - 1) == 0

    def is_last_pass(self) -> bool:
        limits = [(self.passes, self.plan.stop_at_pass), (self.steps, self.plan.stop_at_step)]
        return any(limit is not None and count >= limit for count, limit in limits)
