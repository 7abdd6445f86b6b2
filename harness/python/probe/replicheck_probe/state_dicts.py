"""When the tensors that a save is given were taken from their module."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import torch
from torch.utils.weak import WeakIdKeyDictionary

from . import frames


@dataclass
class _Taken:
    site: str
    steps: int
    # Of the tensor. It counts the changes in place, and the parameter shares it.
    version: int
    was_saved_at_once: bool = False


class StateDicts:
    """Each `state_dict()` makes new tensors for the same memory, so one of them marks the call."""

    def __init__(self) -> None:
        self.taken: Any = WeakIdKeyDictionary()

    def add(self, module: Any, result: Any, steps: int) -> None:
        trained = (key for key, value in module.named_parameters() if value.requires_grad)
        tensor: Any = result.get(next(trained, None)) if isinstance(result, dict) else None
        if type(tensor) is torch.Tensor and not tensor.is_inference():
            self.taken[tensor] = _Taken(frames.users_line(), steps, tensor._version)

    def outdated(self, tensors: list[Any], steps: int) -> tuple[str, int] | None:
        """The line and the step of a call whose tensors have changed since."""
        marked = [(tensor, self.taken[tensor]) for tensor in tensors if tensor in self.taken]
        fresh = {tensor.data_ptr() for tensor, taken in marked if taken.steps == steps}
        for tensor, taken in marked:
            taken.was_saved_at_once |= taken.steps == steps
            # A script may build its dictionary once, and count on it to follow the model.
            is_a_view = taken.steps == 0 or (
                taken.was_saved_at_once and tensor.data_ptr() not in fresh
            )
            if taken.steps < steps and tensor._version != taken.version and not is_a_view:
                return taken.site, taken.steps
        return None
