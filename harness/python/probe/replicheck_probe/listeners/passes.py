"""Each pass: its batch, its loss, and the state that entered it."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import torch

from .. import frames, watched
from ..listener import Listener
from ..loaders import Batch
from ..reads import Later, combined, now
from ..run import WARM_UP, Run
from ..snapshot import Snapshot, generators
from ..values import digest_later, leaves, number_later

MAX_FULL_STATES = 6


@dataclass
class Forward:
    """The forward that is taken as the start of the next pass."""

    module: int
    site: list[tuple[int, int]]
    snapshot: Snapshot
    batch: Later[str | None]
    fetch: Later[dict[str, Any] | None]
    # A batch or a state has been loaded since, so this may have been an evaluation.
    is_doubtful: bool = False


class Passes(Listener):
    def __init__(self, run: Run) -> None:
        super().__init__(run)
        self.forward: Forward | None = None
        # The addresses of the outermost modules that have been called since the last pass.
        self.called: set[int] = set()
        self.parameters: dict[str, Later[str] | str] = {}

    def before_forward(self, module: Any, inputs: Any) -> None:
        self.called.add(id(module))
        if not torch.is_grad_enabled():
            return
        # If it is called again from another line, the first call was an evaluation with gradients.
        first = self.forward
        is_sure = first is not None and not first.is_doubtful
        if first and is_sure and (first.module != id(module) or first.site == frames.call_site()):
            return
        if any(value.requires_grad for value in module.parameters()):
            self.forward = None
            self.forward = self._begin(id(module), inputs)

    def _begin(self, module: int, inputs: Any) -> Forward:
        run = self.run
        is_full = run.passes in run.full_state_at
        is_power_of_two = run.passes & (run.passes - 1) == 0
        is_due = is_power_of_two and run.discovered_at != run.passes
        if is_due or is_full or run.discovery.is_stale():
            run.discover()
        snapshot = Snapshot(run.discovery, run.plan.store if is_full else None).before_forward()
        given = Batch(inputs)
        fetch = run.loaders.source(given)
        batch = combined(_batch_digest, given.digest, fetch)
        return Forward(module, frames.call_site(), snapshot, batch, fetch)

    def before_backward(self, losses: Any) -> None:
        run, forward, self.forward = self.run, self.forward, None
        forward = forward or self._begin(0, None)
        snapshot = forward.snapshot
        # The forward may not have seen the optimizer. Otherwise this is a bad time to search:
        # FSDP has replaced its parameters by other tensors.
        if run.passes == 0 and not run.discovery.of("optimizer"):
            run.discover()
        snapshot.before_backward()
        trained = {entry.name for entry in run.discovery.objects if "trained" in entry.traits}
        weights = {k: v for k, v in snapshot.digests.get("parameters", {}).items() if k in trained}
        tensors = [value for _, value in leaves(losses) if isinstance(value, torch.Tensor)]
        loss, loss_digest = unscaled_loss(run, tensors), digest_later(tensors)
        # A compiled or hand-written update calls no hook. Comparing waits for the device.
        if run.step_is_open and weights != self.parameters:
            run.close_step()
        self.parameters = weights
        before, after = snapshot.digests["generator"], generators(run.discovery)
        run.journal.write(
            "pass",
            index=run.passes,
            steps=run.steps,
            batch=forward.batch,
            fetch=forward.fetch,
            loss=loss,
            loss_digest=loss_digest,
            digests=snapshot.digests,
            generators_used=[name for name, own in after.items() if before.get(name, own) != own],
            copies_called=self._copies_called(),
            values=snapshot.values if snapshot.store else None,
        )
        if run.plan.final_parameters and run.is_last_pass():
            self._write_final_parameters()

    def _write_final_parameters(self) -> None:
        final = Snapshot(self.run.discovery, self.run.plan.store)
        for entry, thing in self.run.discovery.of("model", "parameter"):
            if "trained" in entry.traits:
                final.keep("parameters", entry, watched.parameters(thing).items())
        self.run.journal.write("final_parameters", values=final.values)

    def _copies_called(self) -> list[str]:
        """The untrained copies that have been called, as a teacher or a target network is."""
        called, self.called = self.called, set()
        copies = self.run.discovery.of("average")
        return [e.name for e, copy in copies if any(id(part) in called for part in copy.modules())]

    def after_load(self, thing: Any, result: Any) -> None:
        run = self.run
        if run.passes >= WARM_UP:
            return
        if self.forward:
            self.forward.is_doubtful = True
        if run.plan.full_state_after_load and len(run.full_state_at) < MAX_FULL_STATES:
            run.full_state_at.add(run.passes)

    def after_fetch(self, iterator: Any, batch: Any) -> None:
        if self.forward:
            self.forward.is_doubtful = True


def _batch_digest(of_inputs: str | None, fetch: dict[str, Any] | None) -> str | None:
    return of_inputs or (now(fetch["batch"]) if fetch else None)


def unscaled_loss(run: Run, tensors: list[Any]) -> Later[float | None] | None:
    if len(tensors) != 1 or tensors[0].numel() != 1:
        return None
    scalers = run.discovery.of("scaler")
    scale = watched.scale(scalers[0][1]) if scalers else 1
    scale = number_later(scale) if isinstance(scale, torch.Tensor) else scale
    return combined(_unscaled, number_later(tensors[0]), scale)


def _unscaled(loss: float, scale: float) -> float | None:
    return loss / scale if scale and math.isfinite(loss / scale) else None
