"""Modules for what PyTorch cannot do here, or does differently from a scenario."""

from __future__ import annotations

from contextvars import ContextVar
from typing import Callable

import torch
from torch import Tensor, nn

# Of the forward under way. DataParallel runs each replica in a thread, which has its own.
MASKS: ContextVar[dict[str, Tensor]] = ContextVar("masks")
PARTS: ContextVar[list[int]] = ContextVar("parts")


class MaskedDropout(nn.Module):
    """Dropout, with the mask that replicheck drew."""

    def __init__(self, name: str) -> None:
        super().__init__()
        self.name = name

    def forward(self, x: Tensor) -> Tensor:
        return x * MASKS.get()[self.name] if self.training else x


class Autocast(nn.Module):
    """A scenario's `autocast`, which unlike PyTorch's keeps parameter gradients in f32."""

    def __init__(
        self, layer: nn.Module, compute: Callable[..., Tensor], dtype: torch.dtype
    ) -> None:
        super().__init__()
        self.layer, self.compute, self.dtype = layer, compute, dtype

    def forward(self, x: Tensor) -> Tensor:
        parameters = [self.layer.weight, self.layer.bias]
        rounded = [p + (self._round(p) - p).detach() for p in parameters if p is not None]
        return self._round(self.compute(self._round(x), *rounded))

    def _round(self, x: Tensor) -> Tensor:
        """The casts round the gradient too."""
        return x.to(self.dtype).float()
