"""A replica's part of a batch, and the model's results for it."""

from __future__ import annotations

import math

import torch
from torch import Tensor, nn

from worker.pytorch.tensors import array, arrays, tensor
from worker.wire import Message


class Part:
    def __init__(self, fields: Message, device: torch.device) -> None:
        self.x, self.y = tensor(fields["x"], device), tensor(fields["y"], device)
        self.masks = {name: tensor(mask, device) for name, mask in fields["masks"].items()}
        self.overflows: bool = fields["overflows"]


class Scored:
    """Outputs, and each sample's loss. Integer targets are classes."""

    def __init__(self, output: Tensor, part: Part) -> None:
        self.output, self.overflows = output, part.overflows
        if part.y.is_floating_point():
            self.losses = (
                nn.functional.mse_loss(output, part.y, reduction="none").flatten(1).mean(1)
            )
            self.hits = torch.zeros(0)
        else:
            self.losses = nn.functional.cross_entropy(output, part.y, reduction="none")
            self.hits = (output.argmax(1) == part.y).float()

    def loss(self, divisor: float) -> Tensor:
        total = self.losses.sum() / divisor
        return total * math.inf if self.overflows else total

    def answer(self, state: dict[str, Tensor]) -> Message:
        tensors = arrays({**state, "output": self.output})
        return {"tensors": tensors, "losses": array(self.losses), "hits": array(self.hits)}


def evaluate(model: nn.Module, part: Part, chunk: int) -> Scored:
    model.eval()
    with torch.no_grad():
        return Scored(torch.cat([model(x, {}) for x in part.x.split(chunk)]), part)
