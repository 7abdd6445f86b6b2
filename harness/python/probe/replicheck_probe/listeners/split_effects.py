"""Turns off what depends on how the batch is split: dropout, noise and batch statistics.

It acts only in extra runs, which show whether anything else differs.
"""

from __future__ import annotations

import functools
from typing import Any, Callable

import torch
from torch.nn import functional
from torch.nn.modules.batchnorm import SyncBatchNorm, _BatchNorm

from ..listener import Listener
from ..run import Run

_DROPOUTS = ("", "alpha_", "feature_alpha_")
# Each function, with the name and the position of its probability.
_FUNCTIONS = [
    *((f"{kind}dropout", "p", 1) for kind in _DROPOUTS),
    *((f"dropout{dimensions}d", "p", 1) for dimensions in (1, 2, 3)),
    ("scaled_dot_product_attention", "dropout_p", 4),
]
# Where recurrent layers, timm, Transformers and torchvision keep one.
_ATTRIBUTES = ("dropout", "drop_prob", "attention_dropout", "dropout_p")


class SplitEffects(Listener):
    def __init__(self, run: Run) -> None:
        super().__init__(run)
        self.plan = run.plan.lockstep or {}
        self.is_due = bool(self.plan.get("without_split_effects"))

    def before_forward(self, module: Any, inputs: Any) -> None:
        step = self.run.shared_step
        if not self.is_due or step is None or step < self.plan["first"]:
            return
        self.is_due = False
        for name, keyword, position in _FUNCTIONS:
            setattr(functional, name, _with_zero(getattr(functional, name), keyword, position))
        for owner, name, value in [
            (torch, "rand_like", _constant),
            (torch, "randn_like", _constant),
            (functional, "batch_norm", _by_running_statistics),
            (SyncBatchNorm, "forward", _BatchNorm.forward),
        ]:
            setattr(owner, name, value)
        for _, model in self.run.discovery.of("model", "average"):
            for part in model.modules():
                is_stochastic = type(part).__name__ == "StochasticDepth"
                for key in ("p",) if is_stochastic else _ATTRIBUTES:
                    if type(vars(part).get(key)) is float:
                        setattr(part, key, 0.0)


def _with_zero(original: Callable[..., Any], keyword: str, position: int) -> Callable[..., Any]:
    @functools.wraps(original)
    def call(*args: Any, **kwargs: Any) -> Any:
        if len(args) > position:
            return original(*args[:position], 0.0, *args[position + 1 :], **kwargs)
        return original(*args, **{**kwargs, keyword: 0.0})

    return call


def _constant(tensor: Any, generator: Any = None, **options: Any) -> Any:
    return torch.full_like(tensor, 0.5, **options)


def _by_running_statistics(
    input: Any,
    running_mean: Any,
    running_var: Any,
    weight: Any = None,
    bias: Any = None,
    training: bool = False,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> Any:
    if running_mean is None:
        running_mean = (input if weight is None else weight).new_zeros(input.shape[1])
        running_var = running_mean + 1
    # DDP may overwrite the buffers before the backward reads them.
    mean, variance = running_mean.clone(), running_var.clone()
    return torch.batch_norm(input, weight, bias, mean, variance, False, momentum, eps, False)
