"""A replica's part of a batch, and the model's results for it."""

from __future__ import annotations

import math

import torch
from torch import Tensor, nn

from worker.pytorch.net import Results
from worker.pytorch.tensors import array, arrays, tensor
from worker.wire import Message


class Part:
    def __init__(self, fields: Message, device: torch.device) -> None:
        self.inputs = [tensor(x, device) for x in fields["inputs"]]
        self.samples = len(self.inputs[0])
        # There are no targets under the module's own loss.
        self.y = None if fields["y"] is None else tensor(fields["y"], device)
        self.draws = {number: tensor(draw, device) for number, draw in fields["draws"].items()}
        self.overflows: bool = fields["overflows"]


class Scored:
    """Outputs, and each sample's loss. Integer targets are classes."""

    def __init__(self, results: Results, part: Part) -> None:
        output, own_loss = results
        self.output, self.overflows, self.hits = output, part.overflows, torch.zeros(0)
        if part.y is None:
            assert own_loss is not None
            self.losses = own_loss
        elif part.y.is_floating_point():
            errors = nn.functional.mse_loss(output, part.y, reduction="none")
            self.losses = errors.unsqueeze(-1).flatten(1).mean(1)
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
    chunks = []
    with torch.no_grad():
        for start in range(0, max(part.samples, 1), chunk):
            rows = slice(start, start + chunk)
            draws = {number: draw[rows] for number, draw in part.draws.items()}
            chunks.append(model([x[rows] for x in part.inputs], draws))
    outputs, losses = zip(*chunks)
    return Scored((torch.cat(outputs), None if losses[0] is None else torch.cat(losses)), part)
