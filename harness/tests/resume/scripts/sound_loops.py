"""Training loops that look like faults of the `training` check, and are none.

usage: sound_loops.py OUT LOOP...
"""

from __future__ import annotations

import copy
import sys

import torch
from torch import nn
from torch.utils.checkpoint import checkpoint

torch.manual_seed(0)
X, Y = torch.randn(4, 16, 4), torch.randn(4, 16, 4)


def network() -> nn.Module:
    return nn.Sequential(nn.Linear(4, 8), nn.BatchNorm1d(8), nn.Dropout(0.1), nn.Linear(8, 4))


def descend(optimizer: torch.optim.Optimizer, loss: torch.Tensor) -> None:
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()


def gan() -> None:
    maker, critic, fixed_noise = network(), network(), torch.randn(8, 4)
    optimizers = [torch.optim.Adam(net.parameters()) for net in (maker, critic)]
    for step in range(12):
        with torch.no_grad():
            fake = maker(torch.randn(16, 4))
        descend(optimizers[1], critic(fake).mean() - critic(X[step % 4]).mean())
        descend(optimizers[0], -critic(maker(torch.randn(16, 4))).mean())
        if step % 3 == 0:
            with torch.no_grad():
                maker(fixed_noise)


def rollouts() -> None:
    """The target network is left with gradients, and the environments always start alike."""
    policy = network()
    target, optimizer = copy.deepcopy(policy), torch.optim.Adam(policy.parameters())
    for _ in range(6):
        states = [torch.ones(8, 4) * torch.arange(8.0)[:, None]]
        with torch.no_grad():
            for _ in range(3):
                states.append(states[-1] + policy(states[-1]))
        for batch in torch.cat(states)[torch.randperm(32)].split(16):
            descend(optimizer, (policy(batch) - target(batch)).square().mean())
        target.load_state_dict(policy.state_dict())


def replays() -> None:
    """Each batch goes through twice with the same dropout, as in sharpness-aware training."""
    net = network()
    optimizer = torch.optim.SGD(net.parameters(), 0.01)
    for step in range(8):
        state = torch.get_rng_state()
        for _ in range(2):
            torch.set_rng_state(state)
            descend(optimizer, (net(X[step % 4]) - Y[step % 4]).square().mean())


def folds() -> None:
    for fold in range(3):
        torch.manual_seed(0)
        net = network()
        optimizer = torch.optim.SGD(net.parameters(), 0.01)
        for x, y in zip(X.roll(fold, 0), Y.roll(fold, 0)):
            descend(optimizer, (net(x) - y).square().mean())


def closures() -> None:
    """The optimizer makes the backward passes, and `torch.func` calls the model too."""
    net = nn.Linear(4, 4)
    optimizer = torch.optim.LBFGS(net.parameters(), max_iter=2)

    def closure() -> torch.Tensor:
        optimizer.zero_grad()
        loss = (net(X) - Y).square().mean()
        loss.backward()
        return loss

    for _ in range(4):
        optimizer.step(closure)
        with torch.no_grad():
            torch.func.vmap(net)(X)


def reentrant() -> None:
    """The forward that trains the first layers runs under `no_grad`."""
    body, head = nn.Linear(4, 4), network()
    optimizer = torch.optim.SGD([*body.parameters(), *head.parameters()], 0.01)
    for _ in range(8):
        hidden = checkpoint(body, X[0].clone().requires_grad_(), use_reentrant=True)
        descend(optimizer, head(hidden).square().mean())


for name in sys.argv[2:]:
    globals()[name]()
