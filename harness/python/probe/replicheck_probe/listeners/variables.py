"""The script's variables at a few moments around a save or a load."""

from __future__ import annotations

import contextlib
import glob
import os
import weakref
from typing import Any

import torch

from .. import frames, pickles, scopes, whole_state
from ..discovery import Discovery
from ..listener import Listener
from ..loaders import BATCH_SAMPLE
from ..run import Run
from ..snapshot import generators
from ..values import digest, leaves
from ..variables import Reader

MAX_BATCHES = 16
# In elements. It is small, since workers may start in every epoch.
WORKERS_BUDGET = 2**18
# The code that resumes gives objects more names. One of them is that of the run that saved.
NAMES_AFTER_LOAD = 4


class Variables(Listener):
    def __init__(self, run: Run) -> None:
        super().__init__(run)
        self.plan: dict[str, Any] = run.plan.variables or {}
        self.store = run.plan.store if self.plan.get("saves") else None
        self.calls = 0
        self.recorded: set[str] = set()
        self.checkpoint: list[tuple[str, int]] | None = None
        # For each line that evaluates before the pass: the generators at its first and last call.
        self.evaluations: dict[tuple[str, bool], list[dict[str, str]]] = {}
        self.discovery: Discovery | None = None
        # The data set's variables as they were when an iterator's workers started.
        self.copies: weakref.WeakKeyDictionary[Any, list[Any]] = weakref.WeakKeyDictionary()
        self.copy_in_use: list[Any] = []
        self.batches = 0

    def before_forward(self, module: Any, inputs: Any) -> None:
        self.calls += 1
        passes = self.run.passes
        if not self.plan or passes not in (0, self.plan["pass"], self.plan["backward"] + 1):
            return
        trains = torch.is_grad_enabled() and any(p.requires_grad for p in module.parameters())
        if passes != self.plan["pass"]:
            self._record(["next_forward" if passes else "start"] * trains, inputs)
        elif "forward" not in self.recorded:
            is_after_save = trains or self.checkpoint != self._list_checkpoint()
            if not trains:
                self._note_evaluation(is_after_save)
            self._record(["first_call"] * is_after_save + ["forward"] * trains, inputs)

    def after_load(self, thing: Any, result: Any) -> None:
        if self.run.passes == 0 and not self.store:
            self.recorded.clear()
            self.discovery = None

    def after_backward(self) -> None:
        if self.run.passes == self.plan.get("pass"):
            self.checkpoint = self._list_checkpoint()
        if self.run.passes - 1 == self.plan.get("backward"):
            self._record(["backward"], ())

    def after_loader_init(self, iterator: Any, result: None) -> None:
        if self.plan and "backward" not in self.recorded and iterator._num_workers:
            found = scopes.of_object(iterator._dataset)
            for scope in found:
                # Tensors may be in memory that the workers share.
                scope.items = {k: v for k, v in scope.items.items() if not torch.is_tensor(v)}
            copies = Reader(Discovery(), self.store, WORKERS_BUDGET).variables(found)
            self.copies[iterator] = [{**one, "in_workers": True} for one in copies]

    def after_fetch(self, iterator: Any, batch: Any) -> None:
        if not self.plan or not torch.is_grad_enabled():
            return
        self.copy_in_use = self.copies.get(iterator, [])
        if self.store and "backward" in self.recorded and self.batches < MAX_BATCHES:
            self.batches += 1
            tensors = [value for _, value in leaves(batch) if torch.is_tensor(value)]
            self.run.journal.write("stored_batch", file=pickles.dump(tensors, self.store))

    def _list_checkpoint(self) -> list[tuple[str, int]]:
        with contextlib.suppress(OSError):
            paths = sorted(glob.glob(self.run.plan.checkpoint))
            return [(path, os.stat(path).st_mtime_ns) for path in paths]
        return []

    def _note_evaluation(self, is_after_save: bool) -> None:
        if self.discovery is None:
            self.discovery = _discover()
        now = generators(self.discovery)
        self.evaluations.setdefault((frames.users_line(), is_after_save), [now, now])[1] = now

    def _record(self, moments: list[str], inputs: Any) -> None:
        moments = [moment for moment in moments if moment not in self.recorded]
        if not moments:
            return
        self.recorded.update(moments)
        store = None if moments in (["start"], ["next_forward"]) else self.store
        discovery = _discover()
        found = scopes.of_script(1 if self.store else NAMES_AFTER_LOAD)
        variables = Reader(discovery, store).variables(found)
        evaluations = [
            {
                "site": site,
                "is_after_save": is_after_save,
                "generators_used": [name for name in first if first[name] != last.get(name)],
            }
            for (site, is_after_save), (first, last) in self.evaluations.items()
        ]
        self.run.journal.write(
            "variables",
            moments=moments,
            call=self.calls,
            site=frames.users_line(),
            inputs=digest((value for _, value in leaves(inputs)), BATCH_SAMPLE),
            generators=generators(discovery),
            scopes=[scope.name for scope in found],
            variables=variables + self.copy_in_use,
            objects=pickles.dump(whole_state.read(discovery), store) if store else None,
            evaluations=evaluations,
        )


def _discover() -> Discovery:
    """The run's own discovery keeps the first names that it finds, so it must not search early."""
    discovery = Discovery()
    discovery.search()
    return discovery
