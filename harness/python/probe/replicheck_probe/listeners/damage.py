"""Tensors of the training state that hold NaN or infinity."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import torch

from .. import normalization, watched
from ..listener import Listener
from ..reads import later
from ..run import Run
from ..snapshot import HOLDING_PARAMETERS
from ..values import dense

MAX_LISTED = 4
_FLOATS = (torch.float16, torch.bfloat16, torch.float32, torch.float64)


class Key(NamedTuple):
    part: str
    object: str
    key: str


class Damage(Listener):
    """It looks between two passes, when a script has undone what a skipped step changed."""

    def __init__(self, run: Run) -> None:
        super().__init__(run)
        self.checked_at = -1
        self.has_statistics = False
        # A tensor that was never finite, such as a mask, is meant to be so.
        self.once_finite: set[Key] = set()
        self.damaged: list[Key] = []

    def before_forward(self, module: Any, inputs: Any) -> None:
        run = self.run
        if self.checked_at == run.passes or not run.discovery.objects:
            return
        self.checked_at = run.passes
        # Damaged statistics do not show in the loss, so they are read at every pass.
        if not (run.is_inspected() or self.has_statistics):
            return
        values = dict(self._statistics())
        self.has_statistics = bool(values)
        self.once_finite.update(values)
        if run.is_inspected():
            values.update(self._everything())
        floats = {k: v for k, v in values.items() if torch.is_tensor(v) and v.dtype in _FLOATS}
        limits = [_limits(dense(value)) for value in floats.values()]
        keys = list(floats)
        damaged = later(limits, lambda got: self._update(dict(zip(keys, map(_is_finite, got)))))
        run.journal.write("sign", kind="non_finite", before=run.passes, tensors=damaged)

    def _update(self, is_finite: dict[Key, bool]) -> list[dict[str, str]]:
        self.once_finite.update(key for key in is_finite if is_finite[key])
        self.damaged = [key for key in self.damaged if key not in is_finite]
        self.damaged += [key for key in is_finite if not is_finite[key] and key in self.once_finite]
        return [key._asdict() for key in self.damaged[:MAX_LISTED]]

    def _statistics(self) -> Iterator[tuple[Key, Any]]:
        for entry, model in self.run.discovery.of("model", "average"):
            for key, value in watched.buffers(model)[0].items():
                if normalization.STATISTIC.match(key.rpartition(".")[2]):
                    yield Key("buffers", entry.name, key), value

    def _everything(self) -> Iterator[tuple[Key, Any]]:
        discovery = self.run.discovery
        for entry, thing in discovery.of(*HOLDING_PARAMETERS):
            for key, value in watched.parameters(thing).items():
                yield Key("parameters", entry.name, key), value
        for entry, model in discovery.of("model", "average"):
            for key, value in watched.buffers(model)[0].items():
                yield Key("buffers", entry.name, key), value
        for entry, optimizer in discovery.of("optimizer"):
            for key, value in watched.optimizer_state(optimizer, discovery.names):
                yield Key("optimizer_state", entry.name, key), value


def _limits(tensor: Any) -> Any:
    """The least and greatest element, or NaN. `isfinite` would allocate the tensor's size again."""
    return torch.stack([tensor.amin(), tensor.amax()]) if tensor.numel() else tensor.new_empty(0)


def _is_finite(limits: Any) -> bool:
    return all(map(math.isfinite, limits.tolist()))
