"""Optimizer steps that have no new gradients, and that change the state for good."""

from __future__ import annotations

import weakref
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

import torch

from .. import frames, watched
from ..listener import Listener
from ..run import Run
from ..values import dense, digest, leaves

# Of an optimizer's parameters, this many are read.
FEW = 8


@dataclass
class Steps:
    # The number of backward passes before its last step.
    backwards: int = 0
    # For each parameter that it has stepped since then, the address and version of the gradient.
    used: dict[int, tuple[int, int]] = field(default_factory=dict)
    # Its state before a step that has no new gradients.
    state: str | None = None
    # The line of such a step, and the state that it left.
    extra: tuple[str, str] | None = None


class ExtraSteps(Listener):
    def __init__(self, run: Run) -> None:
        super().__init__(run)
        self.optimizers: weakref.WeakKeyDictionary[Any, Steps] = weakref.WeakKeyDictionary()
        self.backwards = 0

    def after_backward(self) -> None:
        self.backwards += 1

    def after_autograd_grad(self, outputs: Any, gradients: Any) -> None:
        self.backwards += 1

    def before_step(self, optimizer: Any) -> None:
        steps = self.optimizers.setdefault(optimizer, Steps())
        is_extra = steps.backwards == self.backwards and not self._has_new_gradients(optimizer)
        steps.state = _state(optimizer) if is_extra else None

    def _has_new_gradients(self, optimizer: Any) -> bool:
        """A script may set them by hand, and ZeRO steps one optimizer once for each group."""
        used = self.optimizers[optimizer].used
        for value in _with_gradients(optimizer):
            if self.backwards and id(value) not in used:
                return True
            if used.get(id(value)) != _version(value.grad) and dense(value.grad).any():
                return True
        return False

    def after_step(self, optimizer: Any) -> None:
        steps = self.optimizers.setdefault(optimizer, Steps())
        if steps.backwards != self.backwards:
            # This is also where a closure has made the backward pass.
            steps.backwards, steps.used = self.backwards, {}
        elif steps.state and steps.state != _state(optimizer):
            steps.extra = frames.users_line(), _state(optimizer)
        steps.state = None
        steps.used.update((id(one), _version(one.grad)) for one in _with_gradients(optimizer))

    def before_backward(self, losses: Any) -> None:
        for optimizer, steps in list(self.optimizers.items()):
            extra, steps.extra = steps.extra, None
            entry = self.run.discovery.entry(optimizer) if extra else None
            # Some libraries step an optimizer to create its state, and then load or reset it.
            if extra and entry and extra[1] == _state(optimizer):
                self.run.journal.write(
                    "sign",
                    kind="extra_step",
                    before=self.run.passes,
                    optimizer=entry.name,
                    site=extra[0],
                )


def _with_gradients(optimizer: Any) -> list[Any]:
    return [value for value in watched.optimized(optimizer) if value.grad is not None]


def _version(gradient: Any) -> tuple[int, int]:
    return id(gradient), 0 if gradient.is_inference() else gradient._version


def _state(optimizer: Any) -> str:
    """State that is all zeros is as good as none."""
    parameters = list(islice((p for p in watched.optimized(optimizer) if p.requires_grad), FEW))
    state = [value for one in parameters for _, value in leaves(optimizer.state.get(one, {}))]
    state = [one for one in state if (dense(one).any() if torch.is_tensor(one) else one)]
    return digest([*parameters, *state])
