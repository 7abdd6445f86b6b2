"""The training set's samples without their random noise.

Reading them moves the generators, so only a run that stops at its first pass is asked to.
"""

from __future__ import annotations

import contextlib
import random
from typing import Any

import torch
from torch.utils.data import IterableDataset

from .. import workers
from ..listener import Listener
from ..loaders import BATCH_SAMPLE
from ..run import Run
from ..values import digest, leaves

MAX_SAMPLES = 128


class PlainSamples(Listener):
    def __init__(self, run: Run) -> None:
        super().__init__(run)
        self.dataset: Any = None

    def after_fetch(self, iterator: Any, batch: Any) -> None:
        if self.run.plan.plain_samples and torch.is_grad_enabled():
            self.dataset = iterator._dataset

    def before_backward(self, losses: Any) -> None:
        dataset = self.dataset
        if dataset is None or isinstance(dataset, IterableDataset):
            return
        # A data set may work only in a worker, or have other keys than numbers.
        with contextlib.suppress(Exception):
            generators = [one for _, one in self.run.discovery.of("generator")]
            generators += workers.generators(dataset).values()
            digests = []
            for index in random.Random(0).sample(
                range(len(dataset)), min(len(dataset), MAX_SAMPLES)
            ):
                for generator in generators:
                    _reset(generator)
                digests.append(_digest(dataset[index]))
            self.run.journal.write("sign", kind="plain_samples", digests=digests)


def _reset(generator: Any) -> None:
    if isinstance(generator, torch.Generator):
        generator.manual_seed(0)
    elif hasattr(generator, "bit_generator"):
        generator.bit_generator.state = type(generator.bit_generator)(0).state
    else:
        generator.seed(0)


def _digest(sample: Any) -> str:
    """A single number beside the data, such as a label or the index, is left out."""
    values = [value for _, value in leaves(sample)]
    data = [v for v in values if isinstance(v, str) or (torch.is_tensor(v) and v.numel() > 1)]
    return digest(data or values, BATCH_SAMPLE)
