"""The lines that seed a global generator, or set its state, after the training has begun."""

from __future__ import annotations

from typing import Any

from .. import frames
from ..listener import Listener
from ..run import Run


class Seeds(Listener):
    def __init__(self, run: Run) -> None:
        super().__init__(run)
        # The last line for each generator since the last pass.
        self.sites: dict[str, str] = {}

    def after_seed(self, seed: Any, result: Any, generator: str) -> None:
        if self.run.passes:
            self.sites[generator] = frames.users_line()

    def after_set_state(self, state: Any, result: None, generator: str) -> None:
        self.after_seed(state, result, generator)

    def before_backward(self, losses: Any) -> None:
        sites, self.sites = self.sites, {}
        for generator, site in sites.items():
            self.run.journal.write(
                "sign", kind="seeded", before=self.run.passes, generator=generator, site=site
            )
