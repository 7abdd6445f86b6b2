"""Each pass as a part of its step's batch, in sums that can be joined over passes and ranks."""

from __future__ import annotations

import contextlib
import functools
import sys
from typing import Any

import torch
from torch.nn.modules.batchnorm import SyncBatchNorm, _BatchNorm

from .. import frames
from ..forwards import HALF_TYPES, Backward, is_ordinary_call, tensors
from ..listener import Listener
from ..lockstep import measures
from ..lockstep.tensors import layer_names
from ..run import Run
from ..snapshot import generators
from ..values import dense

# In one pass. A recurrent cell may be called thousands of times.
MAX_CALLS = 64
# After one step.
MAX_EVALUATIONS = 4
# How many operations before the loss are searched for a division.
MAX_DEPTH = 8


class Parts(Listener):
    def __init__(self, run: Run) -> None:
        super().__init__(run)
        self.open: dict[str, Any] | None = None
        self.calls: list[tuple[Any, dict[str, Any], Backward]] = []
        self.evaluations = 0
        self.divisor: float | None = None
        # As an evaluation or a backward began.
        self.generators: dict[str, str] = {}

    def before_forward(self, module: Any, inputs: Any) -> None:
        self.open = None
        if self.run.shared_step is None or not is_ordinary_call(module):
            return
        if torch.is_grad_enabled():
            if len(self.calls) < MAX_CALLS:
                self.open = _inputs(inputs)
        elif self.evaluations < MAX_EVALUATIONS and not (module.training or self.run.step_is_open):
            self.evaluations += 1
            self.open = {**_inputs(inputs), "rows": [], "site": frames.users_line()}
            self.generators = generators(self.run.discovery)

    def after_forward(self, module: Any, outputs: Any) -> None:
        facts, self.open = self.open, None
        if facts is None:
            return
        is_evaluation = "site" in facts
        results = [one for one in tensors(outputs) if one.requires_grad or is_evaluation]
        results = [one for one in results if one.dim() and one.is_floating_point()]
        facts["half"] = facts["half"] or measures.half_type(results)
        facts["outputs"] = measures.totals([dense(one) for one in results])
        if not is_evaluation:
            self.calls.append((module, facts, Backward(outputs)))
            if results and results[0].grad_fn and len(results[0]) == len(facts.get("rows", ())):
                results[0].register_hook(functools.partial(self._weigh, facts))
        elif not self._drawn():
            self.run.journal.write(
                "lockstep", kind="evaluation", step=self.run.shared_step, **facts
            )

    def _weigh(self, facts: dict[str, Any], gradient: Any) -> None:
        try:
            if gradient is not None:
                facts["weights"] = measures.row_sizes(dense(gradient))
        except Exception as error:
            self.run.journal.failure(error)

    def before_backward(self, losses: Any) -> None:
        if self.run.shared_step is not None:
            self.generators = generators(self.run.discovery)
            self.divisor = _divisor(tensors(losses))

    def after_backward(self) -> None:
        run, calls, self.calls, self.evaluations = self.run, self.calls, [], 0
        if run.shared_step is None:
            return
        calls = [call for call in calls if call[2].has_come or not call[2].is_possible]
        for module, facts, _ in calls:
            # The batch is what the first module gets.
            if module is not calls[0][0]:
                facts.update(rows=[], weights=[], inputs=None, checksum=0)
        counters = getattr(sys.modules.get("torch._dynamo.utils"), "counters", {})
        run.journal.write(
            "lockstep",
            kind="part",
            step=run.shared_step,
            pass_index=run.passes - 1,
            calls=[facts for _, facts, _ in calls],
            batch_norm=self._batch_norm([module for module, _, _ in calls]),
            divisor=self.divisor,
            drawn_in_backward=self._drawn(),
            is_compiled=bool(counters.get("stats", {}).get("unique_graphs")),
        )

    def _drawn(self) -> list[str]:
        now = generators(self.run.discovery)
        return [name for name, own in self.generators.items() if now.get(name, own) != own]

    def _batch_norm(self, called: list[Any]) -> dict[str, Any] | None:
        """The first that uses the statistics of its batch. A synchronised one comes last."""
        parts = (part for module in dict.fromkeys(called) for part in module.modules())
        layers = [one for one in parts if isinstance(one, _BatchNorm)]
        layers = [one for one in layers if one.training or one.running_mean is None]
        if not layers:
            return None
        layer = min(layers, key=lambda one: isinstance(one, SyncBatchNorm))
        name = layer_names(self.run.discovery).get(id(layer), type(layer).__name__)
        return {"layer": name, "is_synchronized": isinstance(layer, SyncBatchNorm)}


def _inputs(inputs: Any) -> dict[str, Any]:
    facts: dict[str, Any] = {"half": _autocast_type()}
    data = [dense(one) for one in tensors(inputs) if one.grad_fn is None and one.dim()]
    if data and data[0].numel():
        facts["rows"], facts["checksum"] = measures.checksums(data[0])
        facts["inputs"] = measures.totals(data[:1])
    return facts


def _autocast_type() -> str | None:
    if hasattr(torch, "get_autocast_dtype"):
        devices = filter(torch.is_autocast_enabled, ("cuda", "cpu"))
        types = [torch.get_autocast_dtype(one) for one in devices]
    else:
        types = [torch.get_autocast_gpu_dtype()] * torch.is_autocast_enabled()
        types += [torch.get_autocast_cpu_dtype()] * torch.is_autocast_cpu_enabled()
    return next((name for dtype, name in HALF_TYPES.items() if dtype in types), None)


def _divisor(losses: list[Any]) -> float | None:
    """What a sum was divided by to make the loss, such as the number of tokens that count."""
    node, divisor = losses[0].grad_fn if losses else None, 1.0
    # Under `saved_tensors_hooks` a node may not give what it saved.
    with contextlib.suppress(RuntimeError):
        for _ in range(MAX_DEPTH):
            if node is None or "Sum" in node.name():
                break
            if hasattr(node, "_saved_total_weight"):
                divisor *= float(node._saved_total_weight) if node._saved_reduction == 1 else 1
                break
            if node.name() == "MeanBackward0":
                divisor *= getattr(node, "_saved_self_sym_numel", 1)
                break
            if node.name() == "DivBackward0" and torch.as_tensor(node._saved_other).numel() == 1:
                divisor *= float(torch.as_tensor(node._saved_other).detach())
            node = node.next_functions[0][0] if node.next_functions else None
    return abs(divisor) if 0 < abs(divisor) < float("inf") else None
