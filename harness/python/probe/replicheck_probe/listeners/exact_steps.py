"""Digests of every element of each step, for a snapshot. Only a script's scenario asks for them.

The state after a step is read as late as possible: just before the next forward. So it holds what
the script has changed by hand, and such a change has not yet spread to other tensors.
"""

from __future__ import annotations

import multiprocessing.util
from dataclasses import dataclass
from typing import Any

import torch

from .. import environment, watched
from ..exact_digests import digests, root_mean_square
from ..forwards import HALF_TYPES, Backward, is_training_call, tensors
from ..listener import Listener
from ..reads import Later
from ..run import Run
from ..training_state import TrainingState
from ..values import describe_later, plain

# A call that no backward has reached after so many steps was an evaluation.
MAX_WAIT = 8


@dataclass
class Call:
    """A call of a trained module. It is part of a step once a backward has reached it."""

    steps_before: int
    facts: dict[str, Any]
    backward: Backward | None = None

    def is_reached(self) -> bool:
        return bool(self.backward and self.backward.has_come)


class ExactSteps(Listener):
    def __init__(self, run: Run) -> None:
        super().__init__(run)
        self.state = TrainingState(run.discovery)
        # The last step that was written. Step 0 is the start.
        self.written = -1
        self.calls: list[Call] = []
        self.losses: list[Later[list[str]]] = []
        self.gradients: dict[int, Later[str | None]] = {}
        # The learning rate of this step's first optimizer.
        self.rate: Later[str] | str | None = None
        self.layout: list[tuple[str, str]] = []
        # The script may drop its objects between its last step and its exit.
        self.held: list[Any] = []
        self.precision = "f32"

    def before_forward(self, module: Any, inputs: Any) -> None:
        if is_training_call(module):
            self._catch_up()
            batch = [one for one in tensors(inputs) if not one.requires_grad]
            facts = {"batch": digests(batch), "batch_rms": root_mean_square(batch)}
            self.calls.append(Call(self.run.steps, facts))

    def after_forward(self, module: Any, outputs: Any) -> None:
        if not self.calls or self.calls[-1].backward:
            return
        call, found = self.calls[-1], tensors(outputs)
        call.backward = Backward(outputs)
        # Its outputs may be in an object that the probe cannot open.
        call.backward.has_come = not found and module.training
        call.facts.update(outputs=digests(found), outputs_rms=root_mean_square(found))
        self._note_precision(found)

    def before_backward(self, losses: Any) -> None:
        if self.run.passes == 0:
            # Unlike `atexit`, this also runs in a rank that `multiprocessing` has forked.
            multiprocessing.util.Finalize(None, self._finish, exitpriority=0)
        self._catch_up()
        self.losses.append(digests(tensors(losses)))

    def after_backward(self) -> None:
        self.held = [entry.get() for entry in self.run.discovery.objects]

    def after_step(self, optimizer: Any) -> None:
        if self.run.passes == 0:
            return
        self.held.append(optimizer)
        self.rate = self.rate or describe_later(optimizer.param_groups[0].get("lr", "-"))
        if self.written == 0:
            given = [one for one in watched.optimized(optimizer) if one.grad is not None]
            self.gradients.update({id(one): root_mean_square([one.grad]) for one in given})

    def _finish(self) -> None:
        """Writes the last step, which no forward follows."""
        try:
            if self.losses:
                self._write(self.written + 1, is_last=True)
            self.run.journal.flush()
        except Exception as error:
            self.run.journal.failure(error)

    def _catch_up(self) -> None:
        """Writes the step that has ended, if there is one."""
        run = self.run
        if run.steps > self.written:
            self._write(run.steps, is_last=run.steps == run.plan.stop_at_step)
            self.held = []

    def _write(self, step: int, is_last: bool) -> None:
        facts = self._state(step, has_figures=step == 1 or is_last)
        reached = [call.facts for call in self.calls if call.is_reached()]
        # A GAN's generator runs one step before the backward that reaches it.
        waiting = [call for call in self.calls if not call.is_reached()]
        self.calls = [call for call in waiting if call.steps_before >= step - MAX_WAIT]
        facts.update(step=step, calls=reached, losses=self.losses, rate=self.rate)
        self.run.journal.write("exact_step", **facts)
        self.written, self.losses, self.rate = step, [], None

    def _state(self, step: int, has_figures: bool) -> dict[str, Any]:
        found = self.state.tensors()
        values = [one.value for one in found]
        facts: dict[str, Any] = {"state": digests(values)}
        layout = [(one.part, one.name) for one in found]
        if layout != self.layout or has_figures:
            self.layout = layout
            facts["tensors"] = [{"part": p, "name": n, "shape": _shape(v)} for p, n, v in found]
        if has_figures:
            facts["rms"] = [root_mean_square([value]) for value in values]
        if step == 1:
            facts["gradients_rms"] = [self.gradients.get(id(value)) for value in values]
            parameters = tensors([one.value for one in found if one.part == "parameters"])
            self._note_precision([one for one in parameters if one.requires_grad])
            facts["environment"] = environment.describe({one.device for one in parameters})
            facts["precision"] = self.precision
            optimizers = self.run.discovery.of("optimizer")
            facts["settings"] = [watched.hyperparameters(one) for _, one in optimizers]
        return facts

    def _note_precision(self, values: list[Any]) -> None:
        half = (HALF_TYPES[value.dtype] for value in values if value.dtype in HALF_TYPES)
        self.precision = next(half, self.precision)


def _shape(value: Any) -> list[int]:
    return list(plain(value).shape) if isinstance(value, torch.Tensor) else []
