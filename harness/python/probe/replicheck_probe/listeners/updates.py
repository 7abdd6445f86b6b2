"""Each optimizer step: its gradients, its hyperparameters, and the parameters that it left."""

from __future__ import annotations

from typing import Any

from .. import watched
from ..listener import Listener
from ..run import Run
from ..snapshot import Snapshot
from ..values import digest_later
from ..watched import Watched


class Updates(Listener):
    def __init__(self, run: Run) -> None:
        super().__init__(run)
        # How many more updates store their gradients in full.
        self.full_updates = 0

    def before_backward(self, losses: Any) -> None:
        if self.run.passes in self.run.full_state_at:
            self.full_updates = 2 * max(1, len(self.run.discovery.of("optimizer")))

    def after_backward(self) -> None:
        """A script that updates its parameters by hand has no optimizer to show its gradients."""
        if not self.run.discovery.of("optimizer"):
            for entry, model in self.run.discovery.of("model"):
                named = watched.parameters(model).items()
                gradients = {key: value.grad for key, value in named if value.grad is not None}
                self._write(entry, gradients, hyperparameters={}, parameters="")

    def after_step(self, optimizer: Any) -> None:
        run = self.run
        # Some libraries step an optimizer to create its state, before they load that state.
        if run.passes == 0:
            return
        run.close_step()
        if run.discovery.entry(optimizer) is None and run.discovered_at != run.passes:
            run.discover()
        entry = run.discovery.entry(optimizer)
        if entry is None:
            return
        names = run.discovery.names
        self._write(
            entry,
            watched.gradients(optimizer, names),
            hyperparameters=watched.hyperparameters(optimizer),
            parameters=digest_later(value for _, value in watched.named(optimizer, names)),
        )

    def after_scaler_update(self, scaler: Any, result: None) -> None:
        """A step that the scaler skips still counts."""
        self.run.close_step()

    def _write(self, entry: Watched, gradients: dict[str, Any], **facts: Any) -> None:
        run = self.run
        snapshot = Snapshot(run.discovery, run.plan.store if self.full_updates > 0 else None)
        snapshot.add("gradients", entry, gradients)
        self.full_updates -= 1
        run.journal.write(
            "update",
            optimizer=entry.name,
            gradients=snapshot.digests["gradients"][entry.name],
            values=snapshot.values if snapshot.store else None,
            **facts,
        )
