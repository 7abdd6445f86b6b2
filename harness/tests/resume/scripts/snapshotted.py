"""The tests of snapshots edit this text. `HOOK` marks the end of a step."""

import torch
from torch import nn


def main():
    torch.manual_seed(0)
    net = nn.Sequential(nn.Linear(96, 128), nn.BatchNorm1d(128), nn.Tanh(), nn.Linear(128, 2))
    optimizer = torch.optim.Adam(net.parameters(), lr=1e-3)
    ema = {name: value.detach().clone() for name, value in net.named_parameters()}
    for step in range(1, 7):
        inputs, targets = torch.randn(16, 96), torch.randn(16, 2)
        optimizer.zero_grad()
        loss = nn.functional.mse_loss(net(inputs), targets)
        loss.backward()
        optimizer.step()
        for name, value in net.named_parameters():
            ema[name].lerp_(value.detach(), 0.1)
        step += 0  # HOOK


def nudge(tensor):
    """Changes the last bit of one element."""
    tensor.detach().view(-1).view(torch.int32)[tensor.numel() // 3 + 1] ^= 1


main()
