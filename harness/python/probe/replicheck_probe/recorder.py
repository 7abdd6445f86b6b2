"""Passes what the hooks see on to the listeners, counts the passes, and stops the run."""

from __future__ import annotations

from typing import Any, Callable

from .listener import Listener
from .listeners import EXACT_LISTENERS, LISTENERS
from .run import Run


class Recorder:
    def __init__(self, folder: str) -> None:
        self.run = Run(folder)
        chosen = EXACT_LISTENERS if self.run.plan.exact_steps else LISTENERS
        self.listeners = [listener(self.run) for listener in chosen]
        # The script sets `.grad` itself, and never calls backward.
        self.has_own_gradients = False

    def notify(self, event: Callable[..., None], *facts: Any) -> None:
        """`event` is a method of `Listener`. No failure of the probe reaches the script."""
        self.run.journal.lifeline.check()
        try:
            if event is Listener.before_backward:
                self._record_pass(*facts)
                return
            if event is Listener.after_autograd_grad:
                self.has_own_gradients = not self.run.step_is_open
            elif event is Listener.before_step and self.has_own_gradients:
                self._record_pass(())
            steps = self.run.steps
            self._call_listeners(event, *facts)
            # The step's one wait for the device.
            if self.run.steps != steps:
                self.run.journal.flush()
        except Exception as error:
            self.run.journal.failure(error)

    def _call_listeners(self, event: Callable[..., None], *facts: Any) -> None:
        """All are called even if one fails, since some have to undo what they began."""
        errors = []
        for listener in self.listeners:
            try:
                getattr(listener, event.__name__)(*facts)
            except Exception as error:
                errors.append(error)
        if errors:
            raise errors.pop(0)

    def _record_pass(self, losses: Any) -> None:
        run = self.run
        if run.passes == 0:
            run.journal.start()
        try:
            self._call_listeners(Listener.before_backward, losses)
        except Exception as error:
            run.journal.failure(error, in_pass=True)
        if run.is_last_pass():
            run.journal.halt()
        run.passes += 1
        run.step_is_open, self.has_own_gradients = True, False
