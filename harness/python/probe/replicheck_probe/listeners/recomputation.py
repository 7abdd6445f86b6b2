"""Running statistics that change in the backward pass, when a forward is computed again."""

from __future__ import annotations

from typing import Any

from .. import normalization
from ..listener import Listener
from ..run import Run
from ..values import digest


class Recomputation(Listener):
    def __init__(self, run: Run) -> None:
        super().__init__(run)
        # The statistics before the forward, before the backward, and after it.
        self.seen: list[dict[tuple[str, str], str]] = []

    def before_forward(self, module: Any, inputs: Any) -> None:
        if len(self.seen) == 3:
            self._write(*self.seen, self._read())
            self.seen = []
        if not self.seen and self.run.passes and self.run.is_inspected():
            self.seen.append(self._read())

    def before_backward(self, losses: Any) -> None:
        self.seen = [*self.seen, self._read()] if len(self.seen) == 1 else []

    def after_backward(self) -> None:
        if self.seen:
            self.seen.append(self._read())

    def _read(self) -> dict[tuple[str, str], str]:
        return {
            (entry.name, name): digest(normalization.statistics([layer]))
            for entry, model in self.run.discovery.of("model")
            for name, layer in normalization.layers(model).items()
        }

    def _write(self, *seen: dict[tuple[str, str], str]) -> None:
        layers = []
        for key in seen[0]:
            start, forward, backward, kept = (digests.get(key) for digests in seen)
            if start != forward != backward == kept:
                layers.append(key)
        if layers:
            self.run.journal.write(
                "sign",
                kind="statistics_recomputed",
                index=self.run.passes - 1,
                layers=[f"{model}.{name}".rstrip(".") for model, name in layers],
            )
