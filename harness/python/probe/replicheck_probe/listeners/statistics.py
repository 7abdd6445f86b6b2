"""Forwards that no backward follows, and whose change of the running statistics is kept."""

from __future__ import annotations

import weakref
from collections import Counter, deque
from dataclasses import dataclass, field
from itertools import takewhile
from typing import Any

import torch

from .. import frames, normalization
from ..forwards import Backward, is_ordinary_call, samples, tensors
from ..listener import Listener
from ..run import Run
from ..values import dense, digest

# A sample is recognised by about this many of its elements.
ROW_ELEMENTS = 16
# How many calls are kept between two passes, how many training batches, and how many samples.
MAX_CALLS, MAX_BATCHES, MAX_ROWS = 8, 1024, 200_000


@dataclass(eq=False)
class Call:
    before: int
    site: str
    # The address of the dataset that a loader had just read.
    dataset: int | None
    # A few elements of each sample.
    rows: Any
    # Of the module's first layer, as the call began.
    statistics: list[Any]
    momentum: Any
    backward: Backward | None = None

    @property
    def origin(self) -> tuple[str, int | None]:
        return self.site, self.dataset

    def is_training(self) -> bool:
        return self.backward is not None and self.backward.has_come


@dataclass
class History:
    """Of the modules that begin with one layer, as DDP and the module inside it do."""

    # Since its last backward: the first call for each line and dataset, and the latest calls.
    first: dict[tuple[str, int | None], Call] = field(default_factory=dict)
    latest: deque[Call] = field(default_factory=lambda: deque(maxlen=MAX_CALLS))
    # How often a line and a dataset had a call with no backward.
    times: Counter[tuple[str, int | None]] = field(default_factory=Counter)
    # What it trained on. Batches stay on the device until their samples are asked for.
    batches: deque[Any] = field(default_factory=lambda: deque(maxlen=MAX_BATCHES))
    rows: set[int] = field(default_factory=set)
    datasets: set[int | None] = field(default_factory=set)

    def count_trained(self, rows: Any) -> int:
        while self.batches and len(self.rows) < MAX_ROWS:
            self.rows.update(hash(tuple(row)) for row in self.batches.popleft().tolist())
        return sum(hash(tuple(row)) in self.rows for row in rows.tolist())


class Statistics(Listener):
    def __init__(self, run: Run) -> None:
        super().__init__(run)
        self.histories: weakref.WeakKeyDictionary[Any, History] = weakref.WeakKeyDictionary()
        self.without_layers: weakref.WeakSet[Any] = weakref.WeakSet()
        self.dataset: int | None = None
        self.open: Call | None = None

    def after_fetch(self, iterator: Any, batch: Any) -> None:
        self.dataset = id(iterator._dataset)

    def before_forward(self, module: Any, inputs: Any) -> None:
        self.open = None
        layer = self._first_training_layer(module)
        if layer is None or not is_ordinary_call(module):
            return
        history = self.histories.setdefault(layer, History())
        origin = frames.users_line(), self.dataset
        is_first = origin not in history.first and len(history.first) < MAX_CALLS
        if not (is_first or torch.is_grad_enabled()):
            return
        batch = max(map(dense, tensors(inputs)), key=torch.numel, default=None)
        if batch is None or batch.dim() == 0 or batch.numel() == 0:
            return
        statistics = samples(normalization.statistics([layer]))
        momentum = getattr(layer, "momentum", None)
        self.open = Call(self.run.passes, *origin, _rows(batch), statistics, momentum)
        history.latest.append(self.open)
        if is_first:
            history.first[origin] = self.open

    def after_forward(self, module: Any, outputs: Any) -> None:
        if self.open:
            self.open.backward, self.open = Backward(outputs), None

    def after_backward(self) -> None:
        self.dataset = None
        for layer, history in list(self.histories.items()):
            training = [call for call in history.latest if call.is_training()]
            if not training:
                continue
            history.batches.extend(call.rows for call in training)
            history.datasets.update(call.dataset for call in training)
            others = list(takewhile(lambda call: not call.is_training(), history.first.values()))
            history.first.clear()
            history.latest.clear()
            history.times.update(call.origin for call in others)
            # Some scripts make such a call in every step, and reading it waits for the device.
            due = [call for call in others if self.run.is_inspected(history.times[call.origin])]
            # A script may put the statistics back.
            if due and digest(others[0].statistics) != digest(training[0].statistics):
                for call in due:
                    self._write(layer, history, call, training[0].momentum)

    def _first_training_layer(self, module: Any) -> Any:
        if module in self.without_layers:
            return None
        layers = normalization.layers(module).values()
        if not layers:
            self.without_layers.add(module)
        return next((layer for layer in layers if layer.training), None)

    def _write(self, layer: Any, history: History, call: Call, momentum: Any) -> None:
        owner = self.run.discovery.owner(layer)
        if owner is None:
            return
        names = normalization.layers(owner.get())
        self.run.journal.write(
            "sign",
            kind="statistics_changed",
            before=call.before,
            model=owner.name,
            layer=next((name for name, one in names.items() if one is layer), ""),
            site=call.site,
            times=history.times[call.origin],
            batch=digest([call.rows]),
            samples=len(call.rows),
            trained_samples=history.count_trained(call.rows),
            from_other_dataset=call.dataset is not None and call.dataset not in history.datasets,
            after_reset=call.momentum != momentum or not bool(call.statistics[0].any()),
        )


def _rows(batch: Any) -> Any:
    """A few elements of each sample, without a copy of the rest."""
    for dimension in range(1, batch.dim()):
        wanted = 4 if batch.dim() > 2 else ROW_ELEMENTS
        step = max(1, batch.size(dimension) // wanted)
        batch = batch[(slice(None),) * dimension + (slice(step // 2, None, step),)]
    return batch.reshape(len(batch), -1)[:MAX_BATCHES].clone()
