"""Which samples a DataLoader has returned, and which of them a model is given."""

from __future__ import annotations

import itertools
import weakref
import zlib
from collections import deque
from dataclasses import dataclass
from typing import Any

import torch

from . import frames
from .reads import Later, combined, ready
from .values import digest_later, leaves, text_digest

BATCH_SAMPLE = 4096
# `Trainer` takes all batches of an accumulation before it uses the first.
MAX_AHEAD = 64


class Batch:
    """The digests of those tensors that do not come from a model."""

    def __init__(self, values: Any) -> None:
        tensors = [value for _, value in leaves(values) if isinstance(value, torch.Tensor)]
        data = [one for one in tensors if not one.requires_grad]
        each = [digest_later([one], BATCH_SAMPLE) for one in data]
        most = max((one.numel() for one in data), default=0)
        largest = [own for one, own in zip(data, each) if one.numel() == most]
        # Of the largest.
        self.shape = next((one.shape for one in data if one.numel() == most), torch.Size())
        self.digest = combined(lambda *own: text_digest("".join(own)) if own else None, *each)
        self.tensors = combined(lambda *own: set(own), *each)
        # A small tensor may equal one of another batch by chance.
        self.largest = combined(lambda *own: set(own), *largest)

    def is_about_as_large_as(self, other: Batch) -> bool:
        """A crop is. One rank's part is not, nor is data that a batch of indices stands for."""
        own, size = self.shape.numel(), other.shape.numel()
        has_same_rows = self.shape[:1] == other.shape[:1] and other.shape[1:].numel() > 1
        return bool(has_same_rows and 0.6 * size < own <= 4 * size)


@dataclass
class Fetch:
    batch: Batch
    # The field `fetch` of a `pass` event.
    facts: dict[str, Any]


class Loaders:
    def __init__(self) -> None:
        # Workers are given indices ahead of time, and their batches come back in that order.
        self.queued: weakref.WeakKeyDictionary[Any, deque[Any]] = weakref.WeakKeyDictionary()
        self.fetched: weakref.WeakKeyDictionary[Any, deque[Fetch]] = weakref.WeakKeyDictionary()
        # Of the iterator that was used last, newest first.
        self.recent: deque[Fetch] = deque()
        # The newest batch is being held back from the script.
        self.is_one_ahead = False
        # How many batches were fetched in a row, and before which pass.
        self.in_a_row, self.before = 0, 0

    def rewind(self, iterator: Any) -> None:
        self.queued.pop(iterator, None)
        self.fetched.pop(iterator, None)

    def queue(self, iterator: Any, indices: Any) -> None:
        self.queued.setdefault(iterator, deque()).append(indices)

    def deliver(self, iterator: Any, values: Any, before: int) -> None:
        queue = self.queued.get(iterator)
        listed = queue.popleft() if queue else None
        # An evaluation's batch enters no training step.
        if not torch.is_grad_enabled():
            return
        self.in_a_row, self.before = 1 + self.in_a_row * (before == self.before), before
        indices = [str(index) for _, index in leaves(listed)]
        batch = Batch(values)
        facts = {
            "batch": batch.digest,
            "position": iterator._num_yielded - 1,
            "persistent_workers": iterator._persistent_workers,
            "epoch": _epoch(iterator._index_sampler),
            "indices": text_digest(" ".join(indices)) if indices else None,
            "index_sum": sum(zlib.crc32(index.encode(errors="replace")) for index in indices),
            "has_workers": iterator._num_workers > 0,
            "first_indices": ", ".join(indices[:4])[:60],
        }
        self.recent = self.fetched.setdefault(iterator, deque(maxlen=MAX_AHEAD))
        self.recent.appendleft(Fetch(batch, facts))
        self.is_one_ahead = _is_accelerate_looking_ahead()

    def end(self, iterator: Any) -> None:
        if self.fetched.get(iterator) is self.recent:
            self.is_one_ahead = False

    def source(self, inputs: Batch) -> Later[dict[str, Any] | None]:
        """The fetch that a model's inputs came from: the newest that has most of their tensors."""
        candidates = list(self.recent)[self.is_one_ahead :]
        if not candidates:
            return ready(None)
        is_only = self.in_a_row == 1 and inputs.is_about_as_large_as(candidates[0].batch)

        def choose(given: set[str], *held: set[str]) -> dict[str, Any] | None:
            shared = [len(given & tensors) for tensors in held]
            is_whole = is_only or max(shared) > 0
            return {**candidates[shared.index(max(shared))].facts, "is_whole": is_whole}

        return combined(choose, inputs.largest, *(one.batch.tensors for one in candidates))


def _is_accelerate_looking_ahead() -> bool:
    """Its tensors cannot tell, if the script changes a batch before the model gets it."""
    return any(
        frame.f_globals.get("__name__") == "accelerate.data_loader"
        and "next_batch" in frame.f_code.co_varnames
        for frame in itertools.islice(frames.stack(), 3)
    )


def _epoch(sampler: Any) -> int | None:
    """What `set_epoch` last gave the sampler, or one that it wraps."""
    for _ in range(4):
        own = getattr(sampler, "__dict__", {})
        if type(own.get("epoch")) is int:
            return int(own["epoch"])
        sampler = own.get("sampler", own.get("batch_sampler"))
    return None
