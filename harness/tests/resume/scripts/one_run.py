"""A small classifier with an averaged copy and a validation set, for the `training` check.

usage: one_run.py OUT [VARIANT...]. With no variant, it is sound.
"""

from __future__ import annotations

import copy
import sys
from pathlib import Path

import torch
from torch import nn
from torch.optim.swa_utils import update_bn
from torch.utils.checkpoint import checkpoint
from torch.utils.data import DataLoader, DistributedSampler, TensorDataset

out, variants = Path(sys.argv[1]), sys.argv[2:]


class Net(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.stem = nn.Linear(6, 6).requires_grad_(False)
        self.body = nn.Sequential(nn.Linear(6, 32), nn.BatchNorm1d(32), nn.Dropout(0.1))
        self.head = nn.Linear(32, 3)
        self.register_buffer("mask", torch.tensor([0, float("-inf")]))

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        x = self.stem(x)
        if "recomputes" in variants and torch.is_grad_enabled():
            return self.head(checkpoint(self.body, x, use_reentrant=False))
        return self.head(self.body(x))


class Job:
    def __init__(self) -> None:
        torch.manual_seed(0)
        self.x, y = torch.randn(80, 6), torch.randint(3, (80,))
        if "outlier" in variants:
            self.x[9] *= 1e20
        data = TensorDataset(self.x[:64], y[:64])
        self.sampler = DistributedSampler(data, num_replicas=1, rank=0)
        self.batches = DataLoader(data, 16, sampler=self.sampler)
        self.held_out = DataLoader(TensorDataset(self.x[64:], y[64:]), 8, shuffle=True)
        self.net = Net()
        rate = 1e30 if "explodes" in variants else 0.01
        self.optimizer = torch.optim.Adam(self.net.parameters(), rate)
        if "new-head" in variants or "late-head" in variants:
            self.net.head = nn.Linear(32, 3)
        self.average = copy.deepcopy(self.net).eval().requires_grad_(False)
        if "bf16-average" in variants:
            self.average.bfloat16()

    def step(self, x: torch.Tensor, y: torch.Tensor) -> None:
        if "pseudo-labels" in variants:
            with torch.no_grad():
                y = self.net(x + torch.randn_like(x)).argmax(1)
        self.optimizer.zero_grad()
        nn.functional.cross_entropy(self.net(x), y).backward()
        self.optimizer.step()
        with torch.no_grad():
            for own, other in zip(self.average.parameters(), self.net.parameters()):
                own.lerp_(other.to(own.dtype), 0.001 if "bf16-average" in variants else 0.1)
            if not {"stale-average", "update-bn"} & set(variants):
                for own, other in zip(self.average.buffers(), self.net.buffers()):
                    own.copy_(other)

    @torch.no_grad()
    def validate(self) -> None:
        state = copy.deepcopy(self.net.state_dict())
        self.net.train("no-eval" in variants)
        with torch.random.fork_rng(devices=[], enabled="reseeds" not in variants):
            torch.manual_seed(7)
            batches = [(self.x[64:], None)] if "tensors" in variants else self.held_out
            for x, _ in batches:
                self.net(x)
        if "update-bn" in variants:
            update_bn(self.batches, self.net)
        else:
            self.average(x.to(self.average.head.weight.dtype))
        if "casts" in variants:
            self.net.half().float()
        if "restores" in variants:
            self.net.load_state_dict(state)
        self.net.train()

    def run(self) -> None:
        for epoch in range(4):
            self.sampler.set_epoch(0 if "same-order" in variants else epoch)
            if "late-head" in variants and epoch == 3:
                self.optimizer.add_param_group({"params": self.net.head.parameters()})
            for x, y in self.batches:
                self.step(x, y)
            if "steps-again" in variants:
                self.optimizer.step()
            self.validate()
            torch.save(self.average.state_dict(), out / "last.pt")
        if "update-bn" in variants:
            update_bn(self.batches, self.average)


Job().run()
