"""Live weights that went through half precision."""

from __future__ import annotations

import weakref
from typing import Any

import torch

from .. import frames
from ..forwards import HALF_TYPES, largest_parameters, samples
from ..listener import Listener
from ..run import Run


class Precision(Listener):
    def __init__(self, run: Run) -> None:
        super().__init__(run)
        # The models whose float32 weights had all their bits, when they were last seen.
        self.precise: weakref.WeakSet[Any] = weakref.WeakSet()
        # The line that cast a module to half precision since the last pass.
        self.site: str | None = None

    def after_cast(self, module: Any, result: Any) -> None:
        own = module._parameters.values()
        if not self.site and any(one is not None and one.dtype in HALF_TYPES for one in own):
            self.site = frames.users_line()

    def before_backward(self, losses: Any) -> None:
        site, self.site = self.site, None
        if not (site or self.run.is_inspected()):
            return
        for entry, model in self.run.discovery.of("model", "average"):
            values = [one for one in largest_parameters(model) if one.dtype == torch.float32]
            if not values or "sharded" in entry.traits:
                continue
            dtype = _narrower_type(torch.cat([one.cpu() for one in samples(values)]))
            if dtype is None:
                self.precise.add(model)
            elif model in self.precise:
                self.precise.remove(model)
                self.run.journal.write(
                    "sign",
                    kind="rounded",
                    before=self.run.passes,
                    model=entry.name,
                    dtype=dtype,
                    site=site,
                )


def _narrower_type(values: Any) -> str | None:
    """The type that holds all of them exactly."""
    values = values[values.isfinite()]
    fitting = (name for dtype, name in HALF_TYPES.items() if values.to(dtype).float().equal(values))
    return next(fitting, None) if values.any() else None
