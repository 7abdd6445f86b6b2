"""An imported model: its graph file, run with PyTorch's operators and autograd."""

from __future__ import annotations

import json
from dataclasses import dataclass
from typing import Any, Mapping

import torch
from graph.forward import Forward
from graph.operations import Node
from torch import Tensor, distributed, nn

from worker.pytorch import sync_batch_norm
from worker.pytorch.net import Net, Results
from worker.pytorch.stand_ins import DRAWS, rounded, rounded_weight
from worker.pytorch.tensors import DTYPES, tensor
from worker.wire import Message

AUTOCAST = ("linear", "conv", "conv_transpose", "matmul")
# The keys of a `batch_norm` node, and PyTorch's names for those tensors.
NORM_TENSORS = {
    "weight": "weight",
    "bias": "bias",
    "running_mean": "running_mean",
    "running_var": "running_var",
    "counter": "num_batches_tracked",
}


@dataclass(frozen=True)
class Groups:
    """The ranks that share batch statistics, and those whose samples `batch_sum` adds up."""

    statistics: distributed.ProcessGroup | None = None
    sums: distributed.ProcessGroup | None = None


class Imported(Net):
    def __init__(self, model: Message, settings: Message, groups: Groups) -> None:
        super().__init__()
        self.file = json.loads(model["graph"])
        self.constants = {name: tensor(array) for name, array in model["constants"].items()}
        self.settings, self.groups, self.names = settings, groups, {}
        for slot, declared in enumerate(self.file["tensors"]):
            path, value = f"t{slot}", torch.zeros(declared["shape"], dtype=DTYPES[declared["type"]])
            self.names[path] = declared["name"]
            if declared["role"] == "buffer":
                self.register_buffer(path, value)
            else:
                self.register_parameter(path, nn.Parameter(value))

    def run(self, inputs: list[Tensor]) -> Results:
        tensors = {
            name: getattr(self, path)
            for path, declared in zip(self.names, self.file["tensors"])
            for name in (declared["name"], *declared["aliases"])
        }
        named = {declared["name"]: x for declared, x in zip(self.file["inputs"], inputs)}
        forward = ReplicaForward(self, tensors, named)
        results = forward.run(self.file["train" if self.training else "eval"])
        loss = results.get("loss")
        return results.get("output", loss), None if loss is None else loss.reshape(len(loss))


class ReplicaForward(Forward):
    """One replica's forward, with the job's settings and replicheck's random numbers."""

    def __init__(
        self, net: Imported, tensors: Mapping[str, Tensor], inputs: Mapping[str, Tensor]
    ) -> None:
        super().__init__(tensors, net.constants, inputs)
        self.settings, self.groups = net.settings, net.groups if net.training else Groups()
        self.drawn = 0

    def value(self, node: Node, operands: list[Tensor]) -> Tensor:
        dtype = DTYPES.get(self.settings["autocast"])
        if dtype is None or node["op"] not in AUTOCAST:
            return super().value(node, operands)
        others = rounded if node["op"] == "matmul" else rounded_weight
        operands = [rounded(operands[0], dtype), *(others(x, dtype) for x in operands[1:])]
        return rounded(super().value(node, operands), dtype)

    def random(self, shape: list[int], kind: str, p: float = 0.0) -> Tensor:
        values = DRAWS.get().get(str(self.drawn))
        self.drawn += 1
        # Nothing is drawn for a node that no result needs.
        return torch.zeros(shape, device=self.device) if values is None else values.view(shape)

    def batch_sum(self, x: Tensor) -> Tensor:
        own, group = super().batch_sum(x), self.groups.sums
        return own if group is None else sync_batch_norm.SumOverRanks.apply(own, group)

    def batch_norm(self, x: Tensor, settings: Mapping[str, Any]) -> Tensor:
        if self.groups.statistics is None or settings["statistics"] != "batch":
            return super().batch_norm(x, settings)
        momentum = settings.get("momentum")
        keys = (settings["eps"], None if momentum == "cumulative" else momentum)
        module = sync_batch_norm.build(
            nn.BatchNorm1d,
            (x.shape[1], *keys, True, "running_mean" in settings),
            self.groups.statistics,
            self.settings["pytorch_sync_gradient"],
        )
        module.to(self.device).requires_grad_(False)
        own = {name: settings[key] for key, name in NORM_TENSORS.items() if key in settings}
        paths = {path.rpartition(".")[2]: path for path in module.state_dict()}
        tensors = {paths[name]: self.tensors[held] for name, held in own.items()}
        planes = x.unsqueeze(-1).flatten(2)
        return torch.func.functional_call(module, tensors, planes).view(x.shape)
