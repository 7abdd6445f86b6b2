"""A quantised autoencoder on several ranks, for the `ranks` check.

usage: replicas.py OUT [VARIANT...], under torchrun. With no variant, it is sound.
"""

from __future__ import annotations

import sys

import torch
import torch.distributed as dist
from torch import nn
from torch.utils.data import DataLoader, DistributedSampler, TensorDataset

variants = sys.argv[2:]
dist.init_process_group("gloo")
rank, ranks = dist.get_rank(), dist.get_world_size()


class Autoencoder(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.encoder = nn.Sequential(nn.Linear(6, 4), nn.BatchNorm1d(4))
        self.decoder = nn.Linear(4, 6)
        self.register_buffer("codes", torch.randn(8, 4))
        # Each rank keeps its own, and no forward depends on it.
        self.register_buffer("usage", torch.zeros(8))

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        z = self.encoder(x)
        with torch.no_grad():
            nearest = torch.cdist(z, self.codes).argmin(1)
            shift = self.codes[nearest] - z
            if self.training:
                self.usage += nearest.bincount(minlength=8)
                update = torch.zeros_like(self.codes).index_add(0, nearest, shift)
                if "own-codes" not in variants:
                    dist.all_reduce(update)
                self.codes -= 0.01 * update
        return self.decoder(z + shift)


def validate(model: nn.Module, data: TensorDataset) -> None:
    if "own-statistics" not in variants:
        for buffer in net.encoder.buffers():
            dist.broadcast(buffer, 0)
    sampler = DistributedSampler(data, shuffle=False)
    with torch.no_grad():
        losses = torch.cat(
            [(model(x) - x).square().mean(1) for (x,) in DataLoader(data, 2, sampler=sampler)]
        )
    if "gathers" in variants:
        parts = [torch.empty_like(losses) for _ in range(ranks)]
        dist.all_gather(parts, losses)
        print(torch.stack(parts, 1).flatten()[: len(data)].mean())
        return
    if "counts-repeats" not in variants:
        losses = losses[: len(range(rank, len(data), ranks))]
    totals = torch.tensor([losses.sum(), 0 if "no-count" in variants else len(losses)])
    dist.all_reduce(totals)
    print(totals[0] / (totals[1] or len(data)))


torch.manual_seed(0)
train, held_out = TensorDataset(torch.randn(48, 6)), TensorDataset(torch.randn(7, 6))
net, scale = Autoencoder(), nn.Linear(6, 6)
if "split-model" in variants or "own-start" in variants:
    torch.manual_seed(rank)
    model = net = Autoencoder()
else:
    model = nn.parallel.DistributedDataParallel(net, broadcast_buffers="broadcasts" in variants)
parameters = [*net.parameters(), *scale.parameters()]
optimizer = torch.optim.SGD(parameters, lr=0.05)
is_shared = "same-data" in variants or "split-model" in variants
sampler = DistributedSampler(train, rank=0 if is_shared else rank)
for epoch in range(2):
    sampler.set_epoch(epoch)
    net.train()
    for (x,) in DataLoader(train, 8, sampler=sampler):
        optimizer.zero_grad()
        y = model(x)
        if "split-model" in variants:
            total = y.detach().clone()
            dist.all_reduce(total)
            y = y + (total - y).detach()
        (scale(y) - x).square().mean().backward()
        by_hand = parameters if "own-start" in variants else scale.parameters()
        for parameter in () if "outside-ddp" in variants else by_hand:
            dist.all_reduce(parameter.grad)
        optimizer.step()
    validate(net.eval(), held_out)
dist.destroy_process_group()
