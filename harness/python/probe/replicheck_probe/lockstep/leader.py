"""Stores the state that enters a step, and the gradients that the optimizer gets."""

from __future__ import annotations

import math
import os
from typing import Any

import torch

from ..run import Run
from ..values import dense
from . import last_state, tensors
from .files import StepFile
from .last_state import LastState
from .tensors import Named


class Leader:
    def __init__(self, run: Run, plan: dict[str, Any]) -> None:
        self.run, self.plan = run, plan
        self.folder = os.path.join(run.plan.store, plan["lead"])
        # The step that is being stored, if one is.
        self.file: StepFile | None = None
        self.writes = False
        # The optimizers' groups in that step.
        self.groups: list[dict[str, Any]] = []
        # What that step has left, until another follows it.
        self.last: StepFile | None = None
        # The first step that was stored, and the next that may be.
        self.first: int | None = None
        self.next: int = plan["first"]

    def enter(self, step: int, state: list[Named]) -> None:
        self.file, self.groups = None, []
        self._remove_last()
        if not self._is_due(step, state):
            return
        rank, ranks = self.run.journal.place()
        self.file = StepFile(self.folder, step, rank)
        self.writes = rank == 0 or not tensors.are_whole_on_rank_0(self.run.discovery)
        kept = [one for one in state if one.role != "frozen" or step == self.first]
        has_parts = ranks > 1 and tensors.has_parts(self.run.discovery)
        self._append([(*one,) for one in kept], ranks=ranks, has_parts=has_parts)

    def leave(self, step: int, state: LastState) -> None:
        """`step` is the one that would follow."""
        self._remove_last()
        if self.file is not None and not self.plan["only"]:
            journal = self.run.journal
            self.last = last_state.file_of(self.folder, step, journal.rank)
            state.store(self.last, journal.ranks, only_shards=not self.writes)

    def _remove_last(self) -> None:
        last, self.last = self.last, None
        if last is not None and last.exists():
            last.remove()

    def store_update(self, gradients: dict[str, Any], groups: list[dict[str, Any]]) -> None:
        if self.file is not None:
            found = [("gradient", name, one) for name, one in gradients.items() if one is not None]
            self.groups += groups
            self._append(found, has_gradients=True, groups=self.groups)

    def _append(self, found: list[tuple[str, str, Any]], **facts: Any) -> None:
        joined = ((role, name, tensors.whole(tensor)) for role, name, tensor in found)
        if self.file is not None and self.writes:
            self.file.append(joined, **facts)
        else:
            # Rank 0 needs this rank's shards.
            for _ in joined:
                pass

    def _is_due(self, step: int, state: list[Named]) -> bool:
        """Every step until the disk budget is used, and then ever fewer."""
        only = self.plan["only"]
        if step < self.next or (only and step not in only):
            return False
        self.first = step if self.first is None else self.first
        if only:
            return True
        size = sum(_bytes(one) for one in state if one.role != "frozen")
        in_a_row, done = max(2, self.plan["bytes"] // max(1, size)), step - self.first + 1
        self.next = step + (1 if done < in_a_row else math.ceil(4 * done / in_a_row))
        return True


def _bytes(one: Named) -> int:
    copies = 2 if one.role == "trained" else 1
    return copies * math.prod(tensors.shape(one.tensor)) * int(one.tensor.element_size())


def nudge(state: list[Named], size: float) -> None:
    """Moves each weight by up to this share of itself. It draws from no generator of the script."""
    generator = torch.Generator().manual_seed(0)
    for one in state:
        own = dense(one.tensor)
        if one.role == "trained" and own.is_floating_point():
            noise = torch.rand(own.shape, generator=generator, device="cpu") * 2 - 1
            own.data.mul_((1 + size * noise).to(own.device))
