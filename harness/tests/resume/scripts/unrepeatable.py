"""A classifier whose runs differ for one reason.

usage: unrepeatable.py OUT [VARIANT...]. It resumes by itself.
"""

import os
import random
import sys

import torch
from torch import nn
from torch.utils.data import DataLoader, Dataset

out, variants = sys.argv[1], sys.argv[2:]
if "no-seed" not in variants:
    torch.manual_seed(0)


class Words(Dataset):
    def __init__(self):
        words = [f"word{number}" for number in range(24)]
        self.words = list(set(words)) if "set-order" in variants else words
        self.blur = random.Random(None if "worker" in variants else 0)

    def __len__(self):
        return len(self.words)

    def __getitem__(self, index):
        number = int(self.words[index][4:])
        blur = self.blur.random() if "worker" in variants else 0
        return torch.tensor([number / 24, number % 3 + blur]), number % 2


class Scatter(torch.autograd.Function):
    """Stands in for a kernel that adds in any order."""

    @staticmethod
    def forward(context, x):
        return x.clone()

    @staticmethod
    def backward(context, gradient):
        return gradient * (1 + 1e-3 * random.SystemRandom().random())


class Mixer(nn.Module):
    def forward(self, *, hidden):
        if "forward" in variants or ("late" in variants and epoch == 2):
            hidden = hidden + random.SystemRandom().random()
        if "late-draw" in variants and epoch == 2:
            hidden = hidden + random.random()
        return Scatter.apply(hidden) if "backward" in variants else hidden


class Classifier(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.mixer, self.last = nn.Linear(2, 8), Mixer(), nn.Linear(8, 2)

    def forward(self, x):
        hidden = self.first(x)
        return self.last(hidden + self.mixer(hidden=hidden.tanh()))


net = Classifier()
optimizer = torch.optim.SGD(net.parameters(), lr=0.1)
loader = DataLoader(Words(), 8, num_workers=int("worker" in variants))
path, start = os.path.join(out, "net.pt"), 0
if os.path.exists(path):
    weights, start, generator = torch.load(path)
    random.setstate(generator)
    net.load_state_dict(weights)
for epoch in range(start, 3):
    for x, y in loader:
        optimizer.zero_grad()
        nn.functional.cross_entropy(net(x), y).backward()
        optimizer.step()
    torch.save((net.state_dict(), epoch + 1, random.getstate()), path)
