"""Finds the script's objects and counts its steps, in a run that has no time for `Passes`."""

from __future__ import annotations

from typing import Any

from .. import watched
from ..forwards import is_training_call, tensors
from ..listener import Listener
from ..reads import Later
from ..run import Run
from ..values import digest_later
from .passes import unscaled_loss


class UnseenUpdates:
    """Ends a step whose update is compiled or written by hand, and so calls no hook."""

    def __init__(self, run: Run) -> None:
        self.run = run
        # After the last backward.
        self.weights: Later[str] | None = None

    def expect(self) -> None:
        self.weights = self._weights()

    def notice(self) -> None:
        before, self.weights = self.weights, None
        if before is not None and self.run.step_is_open and before != self._weights():
            self.run.close_step()

    def _weights(self) -> Later[str]:
        models = [thing for _, thing in self.run.discovery.of("model", "parameter")]
        return digest_later(value for one in models for value in watched.parameters(one).values())


class StepCount(Listener):
    def __init__(self, run: Run) -> None:
        super().__init__(run)
        self.has_seen_step = False
        self.unseen = UnseenUpdates(run)

    def before_forward(self, module: Any, inputs: Any) -> None:
        run = self.run
        if is_training_call(module):
            self.unseen.notice()
            if (run.is_inspected() and run.discovered_at != run.passes) or run.discovery.is_stale():
                run.discover()

    def before_backward(self, losses: Any) -> None:
        run = self.run
        self.unseen.notice()
        if run.passes == 0 and not run.discovery.of("optimizer"):
            run.discover()
        loss = unscaled_loss(run, tensors(losses))
        run.journal.write("pass", index=run.passes, steps=run.steps, loss=loss)

    def after_backward(self) -> None:
        if not self.has_seen_step:
            self.unseen.expect()

    def after_step(self, optimizer: Any) -> None:
        run = self.run
        # Some libraries step an optimizer to create its state.
        if run.passes == 0:
            return
        run.close_step()
        self.has_seen_step = True
        if run.discovery.entry(optimizer) is None and run.discovered_at != run.passes:
            run.discover()

    def after_scaler_update(self, scaler: Any, result: None) -> None:
        self.run.close_step()
