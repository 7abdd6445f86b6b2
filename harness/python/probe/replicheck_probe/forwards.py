"""What listeners need to know of a module, and of one call of it."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import torch

from . import watched
from .values import SAMPLE, dense, leaves, sampled

HALF_TYPES = {torch.bfloat16: "bf16", torch.float16: "f16"}


def tensors(value: Any) -> list[Any]:
    return [leaf for _, leaf in leaves(value) if isinstance(leaf, torch.Tensor)]


def samples(values: Iterable[Any]) -> list[Any]:
    """Copies of evenly spaced elements. They stay on the device, so nothing waits for them."""
    with torch.no_grad():
        return [sampled(value, SAMPLE).clone() for value in values]


def largest_parameters(thing: Any) -> list[Any]:
    values = [dense(value) for value in tensors(watched.parameters(thing))]
    return sorted((one for one in values if one.is_floating_point()), key=torch.numel)[:-9:-1]


def is_ordinary_call(module: Any) -> bool:
    """Whether a module with state is called on real tensors, which it is not under `torch.func`."""
    if torch._C._are_functorch_transforms_active():
        return False
    return any(part._parameters or part._buffers for part in module.modules())


def is_training_call(module: Any) -> bool:
    """Whether a call of this module may give its parameters gradients."""
    if not torch.is_grad_enabled() or torch._C._are_functorch_transforms_active():
        return False
    return any(value.requires_grad for value in module.parameters())


class Backward:
    """Learns whether a backward pass reaches a call's outputs. It keeps no tensor alive."""

    def __init__(self, outputs: Any) -> None:
        self.is_possible = self.has_come = False
        for output in tensors(outputs):
            # An in-place operation on a view replaces the view's node, and keeps that of its base.
            for one in (output, output._base):
                if one is not None and one.grad_fn is not None:
                    self.is_possible = True
                    one.grad_fn.register_prehook(self._arrive)

    def _arrive(self, gradients: Any) -> None:
        self.has_come = True
