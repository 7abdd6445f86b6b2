"""Fine-tuning in stages, with slow weights, a learned temperature and a file of the best weights.

usage: fine_tuning.py OUT [VARIANT...] [--resume FILE]. With no variant, it is sound.
"""

import sys

import numpy as np
import torch
from torch import nn
from torch.utils.data import DataLoader, Dataset

out, variants = sys.argv[1], sys.argv[2:]
torch.manual_seed(0)


class Points(Dataset):
    def __init__(self):
        self.points = torch.randn(24, 4)
        self.noise = np.random.default_rng(0)

    def __len__(self):
        return len(self.points)

    def __getitem__(self, index):
        noise = self.noise.normal() if "workers" in variants else 0
        return self.points[index] + noise / 10, int(self.points[index, 0] > 0)


def seed_worker(worker):
    seed = worker if "same-seed" in variants else torch.initial_seed()
    torch.utils.data.get_worker_info().dataset.noise = np.random.default_rng(seed)


workers = int("workers" in variants)
loader = DataLoader(Points(), 8, shuffle=True, num_workers=workers, worker_init_fn=seed_worker)
net = nn.Sequential(nn.Linear(4, 4), nn.Tanh(), nn.Linear(4, 4), nn.Linear(4, 2))
net[0].requires_grad_(False)
temperature = nn.Parameter(torch.ones(()))
named = dict(net.named_parameters())
decayed = {"0.weight", "2.weight"} if "set-order" in variants else ["0.weight", "2.weight"]
others = [value for name, value in named.items() if name not in decayed]
others += [] if "forgets-temperature" in variants else [temperature]
groups = [{"params": [named[name] for name in decayed], "weight_decay": 0.1}, {"params": others}]
optimizer = torch.optim.SGD(groups, lr=0.1, momentum=0.9)
steps = torch.optim.lr_scheduler.StepLR(optimizer, 100)
slow = {value: value.detach().clone() for value in named.values()}
start, best = 0, 100.0
if "--resume" in variants:
    state = torch.load(variants[-1])
    net.load_state_dict(state["net"])
    optimizer.load_state_dict(state["optimizer"])
    # Only its private count of calls is lost.
    steps.last_epoch = start = state["epoch"]
    temperature.data = state["temperature"]
    if "no-slow" not in variants:
        slow = dict(zip(slow, state["slow"]))
    if "no-best" not in variants:
        best = state["lowest"]
    if "stays-frozen" not in variants and start > 1:
        net.requires_grad_(True)
    torch.set_rng_state(state["rng"])

for epoch in range(start, 6):
    if epoch == 1:
        net.requires_grad_(True)
    for x, y in loader:
        optimizer.zero_grad()
        nn.functional.cross_entropy(net(x) * temperature, y).backward()
        optimizer.step()
    steps.step()
    for value, kept in slow.items():
        value.data.copy_(kept.lerp_(value.data, 0.5))
    # A score that is at its best early.
    if abs(epoch - 1.25) < best:
        best = abs(epoch - 1.25)
        torch.save(net.state_dict(), f"{out}/best.pt")
    state = {
        "net": net.state_dict(),
        "optimizer": optimizer.state_dict(),
        "s": steps.state_dict(),
        "epoch": epoch + 1,
        "temperature": temperature.data,
        "slow": list(slow.values()),
        "lowest": best,
        "rng": torch.get_rng_state(),
    }
    torch.save(state, f"{out}/last.pt")
