"""Each time that a DataLoader is read, for training or for evaluation."""

from __future__ import annotations

import contextlib
import os
import weakref
from collections import Counter
from dataclasses import dataclass, field
from typing import Any

from torch.utils.data import IterableDataset, RandomSampler, SubsetRandomSampler

from .. import walk
from ..listener import Listener
from ..run import Run
from ..values import leaves, text_digest

# With several ranks, the indices of evaluations are listed: this often for each number of samples.
MAX_LISTS = 2


@dataclass
class Epoch:
    shuffled_by: str | None
    # Workers are given the indices of a batch before it is fetched.
    batches: list[list[Any]] = field(default_factory=list)
    fetched: int = 0
    # The passes that followed its first and its last batch.
    start: int = 0
    before: int = 0


class Epochs(Listener):
    """An epoch ends when its iterator is reset or dropped: not every loop reads to the end."""

    def __init__(self, run: Run) -> None:
        super().__init__(run)
        self.open: weakref.WeakKeyDictionary[Any, Epoch] = weakref.WeakKeyDictionary()
        self.listed: Counter[int] = Counter()
        self.process = os.getpid()

    def after_loader_reset(self, iterator: Any, result: None) -> None:
        if iterator in self.open:
            self._end(self.open[iterator])

    def after_sampling(self, iterator: Any, indices: Any) -> None:
        if isinstance(iterator._dataset, IterableDataset):
            return
        if iterator not in self.open:
            self.open[iterator] = Epoch(_shuffling(iterator._index_sampler))
            weakref.finalize(iterator, self._end, self.open[iterator])
        self.open[iterator].batches.append([index for _, index in leaves(indices)])

    def after_fetch(self, iterator: Any, batch: Any) -> None:
        epoch = self.open.get(iterator)
        if epoch is not None:
            epoch.start = epoch.start if epoch.fetched else self.run.passes
            epoch.before = self.run.passes
            epoch.fetched += 1

    def _end(self, epoch: Epoch) -> None:
        batches, epoch.batches, epoch.fetched = epoch.batches[: epoch.fetched], [], 0
        indices = [index for batch in batches for index in batch]
        if not indices or os.getpid() != self.process:
            return
        is_listed = (
            self.run.journal.ranks > 1
            and epoch.start == epoch.before
            and self.listed[len(indices)] < MAX_LISTS
            and all(type(index) is int and 0 <= index < 2**63 for index in indices)
        )
        self.listed[len(indices)] += is_listed
        with contextlib.suppress(OSError):
            self.run.journal.write(
                "epoch",
                start=epoch.start,
                before=epoch.before,
                samples=len(indices),
                batches=len(batches),
                order=text_digest(" ".join(map(str, indices))),
                shuffled_by=epoch.shuffled_by,
                indices=indices if is_listed else [],
            )


def _shuffling(sampler: Any) -> str | None:
    """The class of the sampler that should shuffle: this one, or one that it wraps."""
    for _ in range(4):
        own = walk.attributes(sampler)
        if own.get("shuffle") is True or isinstance(sampler, (RandomSampler, SubsetRandomSampler)):
            return type(sampler).__name__
        sampler = own.get("sampler", own.get("batch_sampler"))
    return None
