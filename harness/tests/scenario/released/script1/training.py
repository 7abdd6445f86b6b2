"""Every value is a small multiple of a power of two, so no sum or product is ever rounded."""

import sys

import torch
import torch.distributed as dist
from torch import nn


def pattern(*shape, start=0):
    count = torch.Size(shape).numel()
    return ((torch.arange(count) * 7 + start) % 5 - 2).reshape(shape)


class Model(nn.Module):
    def __init__(self, seed):
        super().__init__()
        self.weight = nn.Parameter(pattern(3, 4, start=seed).float())
        self.bias = nn.Parameter(pattern(3).float())
        self.register_buffer("calls", torch.tensor(0))
        # These are folded once and twice, fill no whole word, and have no elements.
        self.register_buffer("large", pattern(100, 101).float())
        self.register_buffer("huge", pattern(1_100_003))
        self.register_buffer("odd", pattern(3).bfloat16())
        self.register_buffer("flags", pattern(11) > 0)
        self.register_buffer("empty", torch.zeros(0, 2))

    def forward(self, inputs):
        self.calls += 1
        return (inputs[:, None] * self.weight).sum(2) + self.bias


dist.init_process_group("gloo")
model = Model(int(sys.argv[2]))
optimizer = torch.optim.SGD(model.parameters(), lr=float(sys.argv[3]), momentum=0.5)
average = {name: value.detach().clone() for name, value in model.named_parameters()}
for step in range(6):
    optimizer.zero_grad()
    inputs = pattern(2, 4, start=step + dist.get_rank()).float()
    (model(inputs) * pattern(2, 3, start=step)).sum().add(1000).backward()
    for value in model.parameters():
        dist.all_reduce(value.grad)
    optimizer.step()
    for name, value in model.named_parameters():
        average[name].add_(value.detach()).div_(2)
dist.destroy_process_group()
