"""Modules for what PyTorch cannot do here, or does differently from a scenario."""

from __future__ import annotations

from contextvars import ContextVar
from typing import Callable

import torch
from torch import Tensor, nn

# Of the forward under way. DataParallel runs each replica in a thread, which has its own.
DRAWS: ContextVar[dict[str, Tensor]] = ContextVar("draws")
PARTS: ContextVar[list[int]] = ContextVar("parts")


class MaskedDropout(nn.Module):
    """Dropout, with the mask that replicheck drew."""

    def __init__(self, number: int) -> None:
        super().__init__()
        self.number = number

    def forward(self, x: Tensor) -> Tensor:
        return x * DRAWS.get()[str(self.number)].view(x.shape) if self.training else x


class Autocast(nn.Module):
    """A scenario's `autocast`, which unlike PyTorch's keeps parameter gradients in f32."""

    def __init__(
        self, layer: nn.Module, compute: Callable[..., Tensor], dtype: torch.dtype
    ) -> None:
        super().__init__()
        self.layer, self.compute, self.dtype = layer, compute, dtype

    def forward(self, x: Tensor) -> Tensor:
        parameters = [self.layer.weight, self.layer.bias]
        weights = [rounded_weight(p, self.dtype) for p in parameters if p is not None]
        return rounded(self.compute(rounded(x, self.dtype), *weights), self.dtype)


def rounded(x: Tensor, dtype: torch.dtype) -> Tensor:
    """The casts round the gradient too."""
    return x.to(dtype).float()


def rounded_weight(weight: Tensor, dtype: torch.dtype) -> Tensor:
    """Its gradient is not rounded."""
    return weight + (rounded(weight, dtype) - weight).detach()
