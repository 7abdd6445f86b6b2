"""The scheduler, and the values that it keeps in the optimizer's groups."""

from __future__ import annotations

import functools
import math

import torch
from torch import Tensor

from worker.pytorch.tensors import tensor
from worker.wire import Array, Message


class Schedule:
    def __init__(self, optimizer: torch.optim.Optimizer, settings: Message) -> None:
        self.optimizer = optimizer
        self.rate_keys = [group["rate_key"] for group in settings["groups"]]
        self.scheduler, self.cycles_momentum = None, False
        if settings["scheduler"]:
            kind, keys = settings["scheduler"]
            self.cycles_momentum = keys.get("cycle_momentum", False)
            if kind == "LambdaLR":
                keys = {"lr_lambda": functools.partial(_warmup_cosine, **keys)}
            self.scheduler = getattr(torch.optim.lr_scheduler, kind)(optimizer, **keys)
        self.steps = 0

    def restore(self, state: dict[str, Array]) -> None:
        for group, key in zip(self.optimizer.param_groups, self.rate_keys):
            group["lr"] = tensor(state[key]).item()
            if self.cycles_momentum:
                momentum = tensor(state["scheduler.momentum"]).item()
                if "betas" in group:
                    group["betas"] = (momentum, group["betas"][1])
                else:
                    group["momentum"] = momentum
        self.steps = tensor(state["scheduler.last_epoch"]).item()
        if self.scheduler is not None:
            saved = {**self.scheduler.state_dict(), "last_epoch": self.steps}
            self.scheduler.load_state_dict(saved)

    def step(self) -> dict[str, Tensor]:
        """Steps the scheduler, and gives its new state."""
        if self.scheduler is not None:
            self.scheduler.step()
        groups = self.optimizer.param_groups
        values = {key: group["lr"] for key, group in zip(self.rate_keys, groups)}
        if self.cycles_momentum:
            first = groups[0]
            values["scheduler.momentum"] = (
                first["betas"][0] if "betas" in first else first["momentum"]
            )
        steps = self.steps + 1 if self.scheduler is None else self.scheduler.last_epoch
        state = {key: torch.tensor(value, dtype=torch.float64) for key, value in values.items()}
        return {**state, "scheduler.last_epoch": torch.tensor(steps)}


def _warmup_cosine(step: int, warmup: int, total: int, start: float, end: float) -> float:
    if step < warmup:
        return start + (1 - start) * step / warmup
    done = (min(step, total) - warmup) / (total - warmup)
    return end + (1 - end) * (1 + math.cos(math.pi * done)) / 2
