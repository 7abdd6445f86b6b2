"""The random numbers with which each of a DataLoader's workers began."""

from __future__ import annotations

from typing import Any

from .. import workers
from ..listener import Listener


class WorkerDraws(Listener):
    def after_fetch(self, iterator: Any, batch: Any) -> None:
        # The workers take turns, so the first batches are one from each.
        worker = iterator._num_yielded - 1
        if 0 <= worker < min(iterator._num_workers, len(getattr(iterator, "_workers", ()))):
            facts = workers.take(self.run.journal.folder, iterator._workers[worker].pid)
            if facts and facts["draws"]:
                self.run.journal.write(
                    "sign", kind="worker_draws", before=self.run.passes, worker=worker, **facts
                )
