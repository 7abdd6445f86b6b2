"""The order in which the optimizers hold their parameters. Their state is loaded by position."""

from __future__ import annotations

from typing import Any

from .. import watched
from ..listener import Listener
from ..values import text_digest


class Orders(Listener):
    def before_backward(self, losses: Any) -> None:
        if self.run.passes > 0:
            return
        discovery = self.run.discovery
        orders = [
            " ".join(discovery.names.get(id(value), "") for value in watched.optimized(optimizer))
            for _, optimizer in discovery.of("optimizer")
        ]
        self.run.journal.write(
            "sign",
            kind="parameter_order",
            order=text_digest("\n".join(sorted(orders))),
            set=discovery.ordering_set,
        )
