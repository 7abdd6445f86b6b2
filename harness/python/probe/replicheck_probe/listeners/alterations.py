"""Changes the outputs for the samples that an evaluation repeats. Only `ranks` asks for it."""

from __future__ import annotations

from typing import Any

import torch

from ..forwards import is_ordinary_call, tensors
from ..listener import Listener
from ..run import Run


class Alterations(Listener):
    def __init__(self, run: Run) -> None:
        super().__init__(run)
        # launch/probe.rs describes its fields.
        self.plan: dict[str, Any] = run.plan.alteration or {}
        # The rows of the last batch that are to be changed, and its tensors.
        self.rows: list[int] = []
        self.batch: list[Any] = []

    def after_fetch(self, iterator: Any, batch: Any) -> None:
        self.rows, self.batch = [], []
        if self.run.passes != self.plan.get("before"):
            return
        size = getattr(iterator._index_sampler, "batch_size", None)
        if size and len(iterator) == self.plan["batches"]:
            start = (iterator._num_yielded - 1) * size
            positions = self.plan["positions"][self.run.journal.rank]
            self.rows = [one - start for one in positions if start <= one < start + size]
            self.batch = tensors(batch)

    def after_forward(self, module: Any, outputs: Any) -> None:
        if not self.rows or not is_ordinary_call(module):
            return
        rows, self.rows, values = self.rows, [], tensors(outputs)
        # A loss or a choice that the model has made by itself would not change.
        if values and all(v.is_floating_point() and v.dim() and len(v) > max(rows) for v in values):
            with torch.inference_mode():
                for value in values:
                    _alter(value, rows, self.batch)
            self.run.journal.write("sign", kind="outputs_altered")


def _alter(outputs: Any, rows: list[int], batch: list[Any]) -> None:
    """A right answer becomes wrong and a wrong one right, so that an accuracy changes too."""
    labels = [one for one in batch if one.dtype == torch.int64 and one.shape == (len(outputs),)]
    is_probability = bool(((outputs >= 0) & (outputs <= 1)).all())
    for row in rows:
        scores, label = outputs[row], int(labels[0][row]) if labels else -1
        if outputs.dim() == 2 and len(scores) > 1 and 0 <= label < len(scores):
            is_right = int(scores.argmax()) == label
            scores[label] = scores.min() - 1 if is_right else scores.max() + 1
        else:
            scores.copy_(float(is_probability) - scores)
