"""Sums of what enters and leaves each layer in one step, forward and backward.

Unlike digests, they can be compared between runs that round or split the batch differently.
"""

from __future__ import annotations

import functools
from typing import Any, Callable

import torch

from ..forwards import tensors
from ..listener import Listener
from ..lockstep.measures import totals
from ..lockstep.tensors import layer_names
from ..run import Run
from ..values import dense


class LayerTotals(Listener):
    def __init__(self, run: Run) -> None:
        super().__init__(run)
        self.step = (run.plan.lockstep or {}).get("layers_at")
        self.original: Callable[..., Any] | None = None
        self.names: dict[int, str] = {}
        self.in_forward = False
        self.points: list[dict[str, Any]] = []

    def before_forward(self, module: Any, inputs: Any) -> None:
        if self.step is None:
            return
        self.in_forward = torch.is_grad_enabled() and self.run.shared_step == self.step
        if self.in_forward and self.original is None:
            self.names = layer_names(self.run.discovery)
            owner: Any = torch.nn.Module
            self.original = owner._call_impl
            owner._call_impl = self._around(owner._call_impl)

    def after_forward(self, module: Any, outputs: Any) -> None:
        self.in_forward = False

    def after_backward(self) -> None:
        points, self.points = self.points, []
        if points:
            self.run.journal.write("lockstep", kind="layers", step=self.step, points=points)
        if self.original is not None:
            owner: Any = torch.nn.Module
            owner._call_impl, self.original = self.original, None

    def _around(self, original: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(original)
        def call(module: Any, /, *args: Any, **kwargs: Any) -> Any:
            layer = self.names.get(id(module))
            if layer is None:
                return original(module, *args, **kwargs)
            # A view gets only the gradient that comes from this layer.
            views = {id(one): one.view_as(one) for one in args if _can_be_viewed(one)}
            args = tuple(views.get(id(one), one) for one in args)
            self._watch(layer, False, tensors((args, kwargs)), list(views.values()))
            result = original(module, *args, **kwargs)
            self._watch(layer, True, tensors(result), tensors(result))
            return result

        return call

    def _watch(self, layer: str, is_output: bool, values: list[Any], hooked: list[Any]) -> None:
        # A checkpointed layer is called again in the backward.
        if self.in_forward:
            self._add(layer, is_output, False, *values)
        for value in hooked:
            if value.grad_fn is not None:
                value.register_hook(functools.partial(self._add, layer, is_output, True))

    def _add(self, layer: str, is_output: bool, is_backward: bool, *values: Any) -> None:
        try:
            found = [dense(one) for one in values if one is not None and one.dim()]
            place = {"layer": layer, "is_output": is_output, "is_backward": is_backward}
            self.points.append({**place, "totals": totals(found)})
        except Exception as error:
            self.run.journal.failure(error)


def _can_be_viewed(value: Any) -> bool:
    is_plain = type(value) is torch.Tensor and value.layout == torch.strided
    return is_plain and not value.is_nested and value.grad_fn is not None
