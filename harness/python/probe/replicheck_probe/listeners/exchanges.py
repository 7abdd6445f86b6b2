"""What the script itself sends to other ranks. DDP's own messages do not pass through Python."""

from __future__ import annotations

import math
from collections import Counter
from typing import Any

import torch

from ..forwards import is_ordinary_call, tensors
from ..listener import Listener
from ..run import Run
from ..values import dense

# A tensor of up to this many elements holds figures, such as a loss and a count.
MAX_FIGURES = 16
# For each dataset, this many evaluations are followed, each for this many messages.
MAX_EVALUATIONS, MAX_MESSAGES = 3, 64


class Exchanges(Listener):
    def __init__(self, run: Run) -> None:
        super().__init__(run)
        # Since the last pass: the dataset that was last read, and the messages left to record.
        self.dataset: int | None = None
        self.followed: set[int] = set()
        self.left = 0
        self.evaluations: Counter[int] = Counter()
        self.in_forward = self.has_sent_tensors = False

    def after_fetch(self, iterator: Any, batch: Any) -> None:
        self.dataset = id(iterator._dataset)

    def before_forward(self, module: Any, inputs: Any) -> None:
        self.in_forward = True
        if not is_ordinary_call(module):
            return
        if torch.is_grad_enabled() and module.training:
            self.left = 0
        elif self.dataset is not None and self.dataset not in self.followed:
            self.followed.add(self.dataset)
            self.evaluations[self.dataset] += 1
            self.left = MAX_MESSAGES if self.evaluations[self.dataset] <= MAX_EVALUATIONS else 0

    def after_forward(self, module: Any, outputs: Any) -> None:
        self.in_forward = False

    def before_backward(self, losses: Any) -> None:
        self.dataset, self.followed, self.left = None, set(), 0

    def before_collective(self, arguments: Any, is_sum: bool) -> None:
        # Inside a forward, a sharded model gathers its own parameters.
        if self.in_forward if self.left else self.has_sent_tensors:
            return
        sent = [dense(value).reshape(-1) for value in tensors(arguments)]
        are_figures = is_sum and sum(map(len, sent)) <= MAX_FIGURES
        if self.left:
            self.left -= 1
            figures = [float(x) for one in sent for x in one.tolist()] if are_figures else None
            figures = figures and [one if math.isfinite(one) else 0 for one in figures]
            self.run.journal.write(
                "sign", kind="evaluation_message", before=self.run.passes, figures=figures
            )
        elif self.run.passes and not are_figures:
            self.has_sent_tensors = True
            self.run.journal.write("sign", kind="tensors_sent")
