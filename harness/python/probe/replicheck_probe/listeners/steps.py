"""The start of each step, its update, and the last one's end, in a run that leads or follows."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Any

import torch

from .. import watched
from ..forwards import is_training_call
from ..listener import Listener
from ..lockstep import hyperparameters, tensors
from ..lockstep.follower import Follower
from ..lockstep.last_state import LastState
from ..lockstep.leader import Leader, nudge
from ..run import Run
from .step_count import UnseenUpdates


class Steps(Listener):
    def __init__(self, run: Run) -> None:
        super().__init__(run)
        self.plan = plan = run.plan.lockstep or {}
        self.leader = Leader(run, plan) if plan.get("lead") else None
        self.follower = Follower(run, plan) if plan.get("follow") else None
        self.entered = -1
        self.state: list[tensors.Named] = []
        self.unseen = UnseenUpdates(run)
        # The parameters that an optimizer has had in this step. One optimizer may call another.
        self.updated: set[int] = set()
        # By the address of each optimizer that is in its step.
        self.taken: dict[int, hyperparameters.Taken] = {}
        self.last = LastState()
        # There has been a pass since the state was last stored or measured.
        self.has_trained = False

    def before_forward(self, module: Any, inputs: Any) -> None:
        if self.plan and is_training_call(module):
            with self._essential():
                self._enter()
        elif module.training and not self.run.step_is_open:
            self.last.has_later_forward = True

    def before_backward(self, losses: Any) -> None:
        if self.plan:
            self._enter()
            self.has_trained = True

    def after_backward(self) -> None:
        if self.plan:
            self.unseen.expect()

    def _enter(self) -> None:
        run = self.run
        self.unseen.notice()
        if self.entered == run.steps:
            return
        self.entered, self.updated, self.has_trained = run.steps, set(), False
        if run.discovered_at < 0 or run.discovery.is_stale():
            run.discover()
        self.state = tensors.state(run.discovery)
        is_compared = run.steps >= self.plan["skip"]
        run.shared_step = run.steps + self.plan["offset"] if is_compared else None
        if run.shared_step is None:
            return
        self.last.hold(self.state)
        with torch.inference_mode(False), torch.no_grad():
            facts = self.follower.enter(run.shared_step, self.state) if self.follower else {}
            if self.plan["nudge"] and run.shared_step in self.plan["only"]:
                nudge(self.state, self.plan["nudge"])
            if self.leader:
                self.leader.enter(run.shared_step, self.state)
        self._write("state", is_sharded=any(tensors.is_sharded(t) for *_, t in self.state), **facts)

    def before_load(self, module: Any) -> None:
        """A script may end by loading its best weights, and the runs may choose different ones."""
        trained = {id(one.tensor) for one in self.state if one.role == "trained"}
        if not self.run.step_is_open and trained.intersection(map(id, module.parameters())):
            self._leave()

    def before_exit(self) -> None:
        self._leave()

    def _leave(self) -> None:
        if self.run.shared_step is None or not self.has_trained:
            return
        step, self.has_trained = self.run.shared_step + 1, False
        with torch.no_grad():
            if self.leader:
                self.leader.leave(step, self.last)
            if self.follower and (facts := self.follower.leave(step, self.last)):
                self.run.journal.write("lockstep", kind="state", step=step, **facts)

    def before_update(self, optimizer: Any) -> None:
        if self.run.shared_step is not None and self.run.passes:
            with self._essential():
                self._exchange(optimizer)

    def after_step(self, optimizer: Any) -> None:
        if taken := self.taken.pop(id(optimizer), None):
            taken.undo()

    @contextlib.contextmanager
    def _essential(self) -> Iterator[None]:
        """After a failure, as on a full disk, the run supports no verdict."""
        try:
            yield
        except Exception as error:
            self.run.journal.failure(error, in_pass=True)

    def _exchange(self, optimizer: Any) -> None:
        held = set(map(id, watched.optimized(optimizer))) - self.updated
        self.updated |= held
        parameters = {one.name: one.tensor for one in self.state if id(one.tensor) in held}
        if not parameters:
            return
        names = {id(value): name for name, value in parameters.items()}
        # A fused optimizer is given the gradients as the scaler made them.
        scale = getattr(optimizer, "grad_scale", None)
        with torch.no_grad():
            gradients = {
                name: one.grad if scale is None or one.grad is None else one.grad / scale
                for name, one in parameters.items()
            }
            if self.leader:
                self.leader.store_update(gradients, hyperparameters.listed(optimizer, names))
            measures = self.follower and self.follower.replace_gradients(parameters, scale)
        if measures:
            self._write("gradients", measures=measures)
        if self.follower:
            self._take(optimizer, self.follower.hyperparameters(optimizer, names))

    def _take(self, optimizer: Any, taken: hyperparameters.Taken) -> None:
        if not taken.changes:
            return
        own, entry = watched.hyperparameters(optimizer), self.run.discovery.entry(optimizer)
        self.taken[id(optimizer)] = taken
        taken.apply()
        self._write(
            "hyperparameters",
            optimizer=entry.name if entry else type(optimizer).__name__,
            own=own,
            taken=watched.hyperparameters(optimizer),
        )

    def _write(self, kind: str, **facts: Any) -> None:
        self.run.journal.write("lockstep", kind=kind, step=self.run.shared_step, **facts)
