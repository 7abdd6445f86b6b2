"""What each save is given, beside the live state at that time."""

from __future__ import annotations

import threading
import time
from collections import Counter, deque
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import torch

from .. import frames, watched
from ..listener import Listener
from ..run import Run
from ..savers import Save, entries
from ..snapshot import HOLDING_PARAMETERS, Snapshot
from ..state_dicts import StateDicts
from ..values import dense, digest, sampled, stored

# Elements of each tensor. Whatever changes a tensor in a save changes nearly all of them.
SAMPLE = 15
MAX_TENSORS = 8192
# For each line of the script: the steps in which its saves are sampled, and its calls in one step.
SAMPLED_STEPS = 2
MAX_CALLS = 16

_KEYS = {"param_groups": "optimizer", "last_epoch": "scheduler", "_growth_tracker": "scaler"}


@dataclass
class Background:
    """A save in another thread. Only the training's thread reads tensors and writes events."""

    save: Save
    site: str
    addresses: set[int]
    released: threading.Event = field(default_factory=threading.Event)
    # The steps done and the digest of the shared tensors, as the training first saw them.
    first: tuple[int, str] | None = None


class Saves(Listener):
    def __init__(self, run: Run) -> None:
        super().__init__(run)
        self.thread: int | None = None
        self.background: deque[Background] = deque(maxlen=MAX_CALLS)
        self.state_dicts = StateDicts()
        self.may_delay = run.plan.delay_background_save
        self.sample_at = run.plan.sample_at
        # For each line, its calls since the last pass, and the steps in which it has saved.
        self.calls: Counter[str] = Counter()
        self.steps_saved: Counter[str] = Counter()
        self.stepped_early: list[str] = []
        self.last_step = (0, 0.0)
        self.longest_step = 0.0

    def before_forward(self, module: Any, inputs: Any) -> None:
        if self.run.passes == self.sample_at and torch.is_grad_enabled():
            self.sample_at = None
            self.run.journal.write("samples", live=self._live_samples())

    def before_backward(self, losses: Any) -> None:
        run = self.run
        self.thread = threading.get_ident()
        self.calls.clear()
        if run.passes == 0:
            schedulers = run.discovery.of("scheduler")
            self.stepped_early = [
                e.name for e, s in schedulers if vars(s).get("_step_count", 0) > 1
            ]
        steps, then = self.last_step
        if run.passes == 0 or run.steps != steps:
            self.last_step = (run.steps, time.monotonic())
            self.longest_step = max(self.longest_step, then and self.last_step[1] - then)
        for _ in range(len(self.background)):
            background = self.background.popleft()
            if self._follow(background):
                self.background.append(background)
            else:
                background.released.set()

    def after_state_dict(self, module: Any, result: Any) -> None:
        self.state_dicts.add(module, result, self.run.steps)

    def before_save(self, save: Save) -> None:
        if self.thread is None:
            return
        found = list(entries(save.contents))
        tensors = [pair for pair in found if isinstance(pair[1], torch.Tensor)][:MAX_TENSORS]
        site = frames.users_line()
        self.calls[site] += 1
        if self.calls[site] > MAX_CALLS:
            return
        self.steps_saved[site] += self.calls[site] == 1
        is_sampled = self.steps_saved[site] <= SAMPLED_STEPS
        if threading.get_ident() != self.thread:
            if is_sampled and tensors:
                self._begin(Background(save, site, {_address(value) for _, value in tensors}))
            return
        snapshot = Snapshot(self.run.discovery, None)
        snapshot.before_backward()
        self.run.journal.write(
            "save",
            before=self.run.passes,
            site=site,
            path=save.path(),
            holds=sorted({_KEYS.get(key.rpartition(".")[2], "") for key, _ in found} - {""}),
            digests=snapshot.digests,
            stepped_early=self.stepped_early,
            kept=self.state_dicts.outdated([value for _, value in tensors], self.run.steps),
            saved=[self._sample("parameters", "", *pair) for pair in tensors if is_sampled],
            live=self._live_samples() if is_sampled and self.calls[site] == 1 else [],
        )
        self.run.journal.flush()

    def _begin(self, background: Background) -> None:
        self.background.append(background)
        if self.may_delay:
            # As a slow disk would. A script that waits for its save never releases it.
            background.released.wait(2 + 4 * self.longest_step)
            self.may_delay = background.first is None and background.released.is_set()

    def _follow(self, background: Background) -> bool:
        """Looks at the live tensors that the save shares. Whether to look again."""
        run = self.run
        shared = [one for one in self._live() if _address(one[3]) in background.addresses - {0}]
        now = digest(one[3] for one in shared)
        is_writing = not background.save.is_over
        has_changed = is_writing and background.first is not None and now != background.first[1]
        if background.first is None or has_changed:
            run.journal.write(
                "background_save",
                before=run.passes,
                site=background.site,
                shared=len(shared),
                objects=list(dict.fromkeys(one[1] for one in shared)),
                has_changed=has_changed,
            )
        if shared and background.first is None:
            background.first = (run.steps, now)
        is_first_step = background.first is not None and background.first[0] == run.steps
        return is_writing and is_first_step and not has_changed

    def _live(self) -> Iterator[tuple[str, str, str, Any]]:
        """Each tensor's part, object, key and value."""
        discovery = self.run.discovery
        parts = [
            ("parameters", entry, watched.parameters(thing).items())
            for entry, thing in discovery.of(*HOLDING_PARAMETERS)
        ]
        for entry, module in discovery.of("model", "average"):
            parts.append(("buffers", entry, watched.buffers(module)[0].items()))
        for entry, optimizer in discovery.of("optimizer"):
            state = dict(watched.optimizer_state(optimizer, discovery.names))
            parts.append(("optimizer_state", entry, state.items()))
        for part, entry, values in parts:
            for key, value in values:
                if isinstance(value, torch.Tensor):
                    yield part, entry.name, key, value

    def _live_samples(self) -> list[dict[str, Any]]:
        return [self._sample(*one) for one in self._live()]

    def _sample(self, part: str, name: str, key: str, tensor: Any) -> dict[str, Any]:
        # A library may have a subclass of its own, whose elements cannot be read.
        try:
            tensor = dense(tensor)
            facts = stored(sampled(tensor, SAMPLE)[: SAMPLE + 1], self.run.plan.store)
        except Exception:
            tensor = torch.empty(0, device="cpu")
            facts = stored(tensor, self.run.plan.store)
        return {"part": part, "object": name, "key": key, "whole": list(tensor.shape), **facts}


def _address(tensor: Any) -> int:
    """0 for a tensor with no plain memory of its own."""
    try:
        return int(getattr(tensor, "_local_tensor", tensor).data_ptr())
    except (RuntimeError, ValueError):
        return 0
