"""Measures the state and the gradients against those of the leading run, and then takes those."""

from __future__ import annotations

import os
from typing import Any

import torch

from ..run import Run
from ..values import dense
from . import last_state, tensors
from .files import StepFile, Stored
from .hyperparameters import Taken
from .last_state import LastState
from .measures import Measures
from .tensors import Named


class Follower:
    def __init__(self, run: Run, plan: dict[str, Any]) -> None:
        self.run, self.plan = run, plan
        # A step is read from the first that has it.
        self.folders = [os.path.join(run.plan.store, name) for name in plan["follow"]]
        # The leading run's rank whose files are read. It is chosen in the first step that has any.
        self.rank: int | None = None
        self.stored: Stored | None = None
        # The leading run's name for each tensor.
        self.names: dict[str, str] = {}
        self.is_lost = False

    def enter(self, step: int, state: list[Named]) -> dict[str, Any]:
        """The facts of the event `state`. There are none for a step that was not stored."""
        is_first, before, self.stored = self.rank is None, self.stored, None
        stored = None if self.is_lost else self._read(step)
        if stored is None:
            return {}
        state = [one for one in state if one.role != "frozen" or is_first]
        unpaired = self._pair(state, stored)
        if is_first and unpaired:
            self.is_lost = True
            is_whole = self.run.journal.place()[1] == 1 or not tensors.has_parts(self.run.discovery)
            return {"unpaired": unpaired, "has_parts": not is_whole or stored.facts["has_parts"]}
        measures = Measures()
        for role, name, tensor in (one for one in state if one.name in self.names):
            # Each rank may have buffers and averages of its own.
            is_stored = self.run.journal.place()[0] == self.rank or tensors.is_sharded(tensor)
            if role in ("buffer", "average") and not is_stored:
                continue
            own, theirs = dense(tensor), tensors.share(stored.state[self.names[name]], tensor)
            earlier = before.state.get(self.names[name]) if before else None
            is_known = earlier is not None and list(earlier.shape) == tensors.shape(tensor)
            earlier = tensors.share(earlier, tensor) if is_known else None
            if measures.add(role, name, own, theirs, earlier):
                # Through `.data`, autograd does not count it as a change.
                own.data.copy_(theirs)
        self.stored = stored
        return {"measures": vars(measures), "unpaired": unpaired}

    def leave(self, step: int, state: LastState) -> dict[str, Any]:
        """The same facts where no step follows. Nothing is taken."""
        stored = last_state.read(self.folders[0], step)
        if not stored or self.stored is None or self.rank is None:
            return {}
        measures = Measures()
        for one in state.current():
            # After the training, a script may change the model on rank 0 alone.
            if self.run.journal.rank != self.rank and not tensors.is_sharded(one.tensor):
                continue
            name = self.names.get(one.name, "")
            both = last_state.whole(stored, self.rank, name), self.stored.state.get(name)
            theirs, earlier = (
                state.share(whole, one)
                if whole is not None and list(whole.shape) == tensors.shape(one.tensor)
                else None
                for whole in both
            )
            if theirs is not None:
                measures.add(one.role, one.name, dense(one.tensor), theirs, earlier)
        return {"measures": vars(measures)}

    def hyperparameters(self, optimizer: Any, names: dict[int, str]) -> Taken:
        groups = self.stored.facts.get("groups", []) if self.stored else []
        theirs = {address: self.names[own] for address, own in names.items() if own in self.names}
        return Taken(optimizer, groups, theirs, self.plan["rtol"])

    def replace_gradients(self, parameters: dict[str, Any], scale: Any) -> dict[str, Any] | None:
        """Gives their measures. They are `scale` times their true size, if that is not None."""
        stored, measures = self.stored, Measures()
        if stored is None or not stored.facts.get("has_gradients"):
            return None
        for name, parameter in parameters.items():
            theirs = stored.gradients.get(self.names.get(name, ""))
            # An optimizer treats no gradient and a gradient of zero differently, so that is kept.
            is_unused = parameter.grad is None and (theirs is None or not theirs.any())
            if name not in self.names or is_unused:
                continue
            if parameter.grad is None:
                parameter.grad = torch.zeros_like(parameter)
            gradient = parameter.grad = tensors.summed(parameter.grad)
            own = dense(gradient)
            right = torch.zeros_like(own) if theirs is None else tensors.share(theirs, gradient)
            if not measures.add("gradient", name, own if scale is None else own / scale, right):
                continue
            right = right if scale is None else right * scale
            if theirs is None:
                parameter.grad = None
            elif gradient.is_sparse:
                parameter.grad = right.to_sparse(gradient.sparse_dim())
            else:
                own.data.copy_(right)
        return vars(measures) if measures.compared else None

    def _read(self, step: int) -> Stored | None:
        folder = next((one for one in self.folders if StepFile(one, step, 0).exists()), None)
        if folder is None:
            return None
        if self.rank is None:
            rank, ranks = self.run.journal.place()
            has_own = StepFile(folder, step, 0).read().facts["ranks"] == ranks
            self.rank = rank if has_own and StepFile(folder, step, rank).exists() else 0
        return StepFile(folder, step, self.rank).read()

    def _pair(self, state: list[Named], stored: Stored) -> list[dict[str, Any]]:
        """Gives the trained parameters that only one run has."""
        self.names = {}
        for roles in (("trained", "frozen"), ("buffer",), ("average",)):
            own = {one.name: tensors.shape(one.tensor) for one in state if one.role in roles}
            named = stored.state.items()
            theirs = {name: list(one.shape) for name, one in named if stored.roles[name] in roles}
            self.names.update(tensors.pair(own, theirs))
        paired = set(self.names.values())
        extra = [one.name for one in state if one.role == "trained" and one.name not in self.names]
        lacked = [k for k in stored.state if stored.roles[k] == "trained" and k not in paired]
        return [{"name": name, "is_own": name in extra} for name in dict.fromkeys(extra + lacked)]
