"""Keeps `run.loaders` up to date. It writes no event of its own."""

from __future__ import annotations

from typing import Any

from ..listener import Listener


class Fetches(Listener):
    def after_loader_reset(self, iterator: Any, result: None) -> None:
        self.run.loaders.rewind(iterator)

    def after_sampling(self, iterator: Any, indices: Any) -> None:
        self.run.loaders.queue(iterator, indices)

    def after_fetch(self, iterator: Any, batch: Any) -> None:
        self.run.loaders.deliver(iterator, batch, self.run.passes)

    def after_loader_end(self, iterator: Any) -> None:
        self.run.loaders.end(iterator)
