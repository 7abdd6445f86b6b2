"""Ranks whose loaders take the same indices, and that have their own random numbers.

usage: noisy_ranks.py OUT [VARIANT...], under torchrun. Some variants give each its own samples.
"""

import sys

import numpy as np
import torch
import torch.distributed as dist
from torch import nn
from torch.utils.data import DataLoader, Dataset, Subset

variants = sys.argv[2:]
dist.init_process_group("gloo")
rank, ranks = dist.get_rank(), dist.get_world_size()
NOISE = np.random.default_rng(rank + 10)


class Points(Dataset):
    def __init__(self):
        self.points, self.noise = torch.randn(32, 4), np.random.default_rng(rank)

    def __len__(self):
        return len(self.points)

    def __getitem__(self, index):
        label = index // 16
        if "draws-samples" in variants:
            index = 16 * label + int(torch.randint(16, ()))
        point = self.points[index]
        if "in-dataset" in variants:
            point = point * self.noise.uniform(0.5, 2) + torch.randn(4)
        if "global-noise" in variants:
            point = point * NOISE.uniform(0.5, 2)
        return point, label


torch.manual_seed(0)
data, model = Points(), nn.parallel.DistributedDataParallel(nn.Linear(4, 2))
if "own-shard" in variants:
    data = Subset(data, range(rank, len(data), ranks))
optimizer = torch.optim.SGD(model.parameters(), 0.1)
torch.manual_seed(rank)
batches = iter(DataLoader(data, 4, shuffle=True, generator=torch.Generator().manual_seed(0)))
for _ in range(4):
    x, y = (
        [next(batches) for _ in range(ranks)][rank] if "takes-turns" in variants else next(batches)
    )
    if "splits-batch" in variants:
        x, y = x[rank::ranks], y[rank::ranks]
    if "after-loader" in variants:
        x = x + torch.randn_like(x)
    optimizer.zero_grad()
    nn.functional.cross_entropy(model(x), y).backward()
    optimizer.step()
dist.destroy_process_group()
