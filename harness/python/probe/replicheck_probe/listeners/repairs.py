"""Puts back state that another run stored. It acts only in a run that is made to test a repair."""

from __future__ import annotations

import os
from collections.abc import Iterator
from typing import Any

import torch

from .. import pickles, scopes, watched, whole_state
from ..discovery import Discovery
from ..listener import Listener
from ..run import Run
from ..scopes import Scope
from ..values import digest, leaves
from ..variables import MAX_ELEMENTS, put_back
from .variables import NAMES_AFTER_LOAD


class Repairs(Listener):
    def __init__(self, run: Run) -> None:
        super().__init__(run)
        self.calls = 0
        self.is_done = False
        # What the data set held before it was changed for its workers.
        self.originals: list[tuple[Scope, str]] = []

    @property
    def plan(self) -> dict[str, Any]:
        """This rank's."""
        plans, group = self.run.plan.repairs, torch.distributed
        if not plans:
            return {}
        has_group = group.is_available() and group.is_initialized()
        return plans[group.get_rank() if has_group else int(os.environ.get("RANK", 0))]

    def before_forward(self, module: Any, inputs: Any) -> None:
        self.calls += 1
        if self.calls != self.plan.get("call"):
            return
        if not self.plan["evaluates"]:
            self._repair()
            return
        before = [_evaluate(module, inputs), _evaluate(module, inputs)]
        self._repair()
        self.run.journal.write("trial_outputs", before=before, after=_evaluate(module, inputs))

    def after_backward(self) -> None:
        if self.run.passes - 1 == self.plan.get("backward"):
            self._repair()

    def after_loader_init(self, iterator: Any, result: None) -> None:
        if self.plan and not self.is_done and iterator._num_workers:
            for scope, key, value in self._values(scopes.of_object(iterator._dataset), True):
                if key in scope.items:
                    self.originals.append((scope, key))
                scope.set(key, value)

    def after_loader_reset(self, iterator: Any, result: None) -> None:
        """The workers have started, and have their copies."""
        while self.originals:
            scope, key = self.originals.pop()
            scope.set(key, scope.items[key])

    def after_fetch(self, iterator: Any, batch: Any) -> None:
        if self.is_done and self.plan["batches"] and torch.is_grad_enabled():
            tensors = [value for _, value in leaves(batch) if torch.is_tensor(value)]
            for tensor, right in zip(tensors, self._load(self.plan["batches"].pop(0))):
                tensor.data = right

    def _load(self, name: str) -> Any:
        return pickles.load(name, self.run.plan.store)

    def _values(self, found: list[Scope], in_workers: bool) -> Iterator[tuple[Scope, str, Any]]:
        by_name = {scope.name: scope for scope in found}
        for one in self.plan["variables"]:
            if one["in_workers"] == in_workers and one["scope"] in by_name:
                yield by_name[one["scope"]], one["key"], self._load(one["file"])

    def _repair(self) -> None:
        # The script's own call may be in inference mode, whose tensors cannot be trained.
        with torch.inference_mode(False), torch.no_grad():
            discovery = Discovery()
            discovery.search()
            if self.plan["objects"]:
                states = self._load(self.plan["objects"])
                whole_state.write(discovery, states, self.plan["generators"])
            for scope, key, value in self._values(scopes.of_script(NAMES_AFTER_LOAD), False):
                put_back(scope, key, value, discovery)
        self.is_done = True
        self.run.journal.write("repaired")


def _evaluate(module: Any, inputs: Any) -> str:
    """A digest of the outputs in evaluation mode, or the kind of error."""
    if isinstance(module, torch.nn.parallel.DistributedDataParallel):
        module = module.module
    modes = [(part, part.training) for part in module.modules()]
    states = [(g, whole_state.generator_state(g)) for g in watched.global_generators().values()]
    try:
        with torch.no_grad():
            outputs = module.eval()(*inputs[0], **inputs[1])
        return digest((value for _, value in leaves(outputs)), sample=MAX_ELEMENTS)
    except Exception as error:
        return type(error).__name__
    finally:
        for part, training in modes:
            part.training = training
        for generator, state in states:
            whole_state.set_generator_state(generator, state)
