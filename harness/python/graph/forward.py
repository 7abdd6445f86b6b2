"""One forward pass of a graph on a batch, in one process."""

from __future__ import annotations

from typing import Any, Mapping

import torch
import torch.nn.functional as F
from torch import Tensor

from .operations import Node, compute


class Forward:
    """A subclass can join replicas in `batch_norm` and `batch_sum`, or supply the draws.

    `tensors` and `constants` have PyTorch's shapes, and `inputs` have the samples on axis 0.
    Buffers are updated in place. Values are computed in `dtype`.
    """

    def __init__(
        self,
        tensors: Mapping[str, Tensor],
        constants: Mapping[str, Tensor],
        inputs: Mapping[str, Tensor],
        dtype: torch.dtype = torch.float32,
    ) -> None:
        self.tensors, self.constants, self.inputs, self.dtype = tensors, constants, inputs, dtype
        first = next(iter(inputs.values()))
        self.samples, self.device = len(first), first.device
        self.values: list[Tensor] = []

    def run(self, graph: Mapping[str, Any]) -> dict[str, Tensor]:
        """Each sample's `output` and `loss`, of those that the graph has."""
        for node in graph["nodes"]:
            self.values.append(self.value(node, [self.read(x) for x in node.get("in", [])]))
        results = {key: self.read(graph[key]) for key in ("output", "loss") if key in graph}
        with torch.no_grad():
            updates = {name: self.read(x).clone() for name, x in graph.get("updates", {}).items()}
            for name, value in updates.items():
                self.tensors[name].copy_(value[0])
        return {key: self.for_each(value) for key, value in results.items()}

    def read(self, operand: str | float) -> Tensor:
        kind, name = str(operand)[0], str(operand)[1:]
        if kind == "%":
            return self.values[int(name)]
        if kind == "$":
            return self.inputs[name].to(self.dtype)
        if kind == "#":
            return self.constants[name].to(self.device, self.dtype)[None]
        if kind == "@":
            # A buffer may change before the backward reads it.
            tensor = self.tensors[name]
            return tensor.to(self.dtype, copy=not isinstance(tensor, torch.nn.Parameter))[None]
        return torch.full([1], float(operand), dtype=self.dtype, device=self.device)

    def value(self, node: Node, operands: list[Tensor]) -> Tensor:
        settings = node.get("with", {})
        if node["op"] == "batch_norm":
            return self.batch_norm(self.for_each(operands[0]), settings)
        if node["op"] == "batch_sum":
            return self.batch_sum(self.for_each(operands[0]))
        if node["op"] == "random":
            return self.random([self.samples, *node["shape"]], **settings)
        return compute(node, operands)

    def for_each(self, x: Tensor) -> Tensor:
        return x.expand(self.samples, *x.shape[1:])

    def batch_sum(self, x: Tensor) -> Tensor:
        return x.sum(0, keepdim=True)

    def random(self, shape: list[int], kind: str, p: float = 0.0) -> Tensor:
        like = torch.ones(shape, dtype=self.dtype, device=self.device)
        if kind == "dropout":
            return F.dropout(like, p)
        return torch.rand_like(like) if kind == "uniform" else torch.randn_like(like)

    def batch_norm(self, x: Tensor, settings: Mapping[str, Any]) -> Tensor:
        mean, variance, weight, bias, counter = (
            self.tensors[settings[key]] if key in settings else None
            for key in ("running_mean", "running_var", "weight", "bias", "counter")
        )
        by_batch = settings["statistics"] == "batch"
        momentum = settings.get("momentum", 0.0) if by_batch else 0.0
        if by_batch and counter is not None:
            counter.add_(1)
            momentum = 1 / float(counter) if momentum == "cumulative" else momentum
        return F.batch_norm(x, mean, variance, weight, bias, by_batch, momentum, settings["eps"])
