"""Which samples a DataLoader has just returned."""

from __future__ import annotations

import weakref
from collections import deque
from typing import Any

import torch

from .values import digest, leaves, text_digest

BATCH_SAMPLE = 4096


def batch_digest(batch: Any) -> str | None:
    """Of the tensors in it that do not come from a model."""
    tensors = [value for _, value in leaves(batch) if isinstance(value, torch.Tensor)]
    data = [value for value in tensors if not value.requires_grad]
    return digest(data, BATCH_SAMPLE) if data else None


class Loaders:
    def __init__(self) -> None:
        # Workers are given indices ahead of time, and their batches come back in that order.
        self.queued: weakref.WeakKeyDictionary[Any, deque[Any]] = weakref.WeakKeyDictionary()
        self.latest: dict[str, Any] | None = None

    def rewind(self, iterator: Any) -> None:
        self.queued.pop(iterator, None)

    def queue(self, iterator: Any, indices: Any) -> None:
        self.queued.setdefault(iterator, deque()).append(indices)

    def deliver(self, iterator: Any, batch: Any) -> None:
        queue = self.queued.get(iterator)
        listed = queue.popleft() if queue else None
        # An evaluation's batch enters no training step.
        if not torch.is_grad_enabled():
            return
        indices = [str(index) for _, index in leaves(listed)]
        self.latest = {
            "batch": batch_digest(batch),
            "position": iterator._num_yielded - 1,
            "persistent_workers": iterator._persistent_workers,
            "epoch": _epoch(iterator._index_sampler),
            "indices": text_digest(" ".join(indices)) if indices else None,
            "first_indices": ", ".join(indices[:4])[:60],
        }


def _epoch(sampler: Any) -> int | None:
    """What `set_epoch` last gave the sampler, or one that it wraps."""
    for _ in range(4):
        own = getattr(sampler, "__dict__", {})
        if type(own.get("epoch")) is int:
            return int(own["epoch"])
        sampler = own.get("sampler", own.get("batch_sampler"))
    return None
