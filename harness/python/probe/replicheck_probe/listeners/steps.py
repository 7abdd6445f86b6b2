"""The start of each step, and its gradients, in a run that leads or follows another."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Any

import torch

from .. import watched
from ..forwards import is_training_call
from ..listener import Listener
from ..lockstep import tensors
from ..lockstep.follower import Follower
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

    def before_forward(self, module: Any, inputs: Any) -> None:
        if self.plan and is_training_call(module):
            with self._essential():
                self._enter()

    def before_backward(self, losses: Any) -> None:
        if self.plan:
            self._enter()

    def after_backward(self) -> None:
        if self.plan:
            self.unseen.expect()

    def _enter(self) -> None:
        run = self.run
        self.unseen.notice()
        if self.entered == run.steps:
            return
        self.entered, self.updated = run.steps, set()
        if run.discovered_at < 0 or run.discovery.is_stale():
            run.discover()
        self.state = tensors.state(run.discovery)
        is_compared = run.steps >= self.plan["skip"]
        run.shared_step = run.steps + self.plan["offset"] if is_compared else None
        if run.shared_step is None:
            return
        with torch.inference_mode(False), torch.no_grad():
            facts = self.follower.enter(run.shared_step, self.state) if self.follower else {}
            if self.plan["nudge"] and run.shared_step in self.plan["only"]:
                nudge(self.state, self.plan["nudge"])
            if self.leader:
                self.leader.enter(run.shared_step, self.state)
        self._write("state", is_sharded=any(tensors.is_sharded(t) for *_, t in self.state), **facts)

    def before_update(self, optimizer: Any) -> None:
        if self.run.shared_step is not None and self.run.passes:
            with self._essential():
                self._exchange_gradients(optimizer)

    @contextlib.contextmanager
    def _essential(self) -> Iterator[None]:
        """After a failure, as on a full disk, the run supports no verdict."""
        try:
            yield
        except Exception as error:
            self.run.journal.failure(error, in_pass=True)

    def _exchange_gradients(self, optimizer: Any) -> None:
        held = set(map(id, watched.optimized(optimizer))) - self.updated
        self.updated |= held
        parameters = {one.name: one.tensor for one in self.state if id(one.tensor) in held}
        if not parameters:
            return
        # A fused optimizer is given the gradients as the scaler made them.
        scale = getattr(optimizer, "grad_scale", None)
        with torch.no_grad():
            gradients = {
                name: one.grad if scale is None or one.grad is None else one.grad / scale
                for name, one in parameters.items()
            }
            if self.leader:
                self.leader.store_gradients(gradients)
            measures = self.follower and self.follower.replace_gradients(parameters, scale)
        if measures:
            self._write("gradients", measures=measures)

    def _write(self, kind: str, **facts: Any) -> None:
        self.run.journal.write("lockstep", kind=kind, step=self.run.shared_step, **facts)
