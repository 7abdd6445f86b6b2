"""A loop in a function, with state in its variables, on objects and in a loader's worker.

usage: plain_state.py OUT [VARIANT...] [--resume FILE]. The variant `no-NAME` loses that state.
"""

from __future__ import annotations

import argparse
from pathlib import Path
from types import SimpleNamespace

import torch
from torch import nn
from torch.utils.data import DataLoader, Dataset


class Net(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(3, 8), nn.Dropout(0.2), nn.Linear(8, 1))
        self.offset = self.last_size = 0.0

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        y = self.layers(x)
        self.last_size = y.abs().mean().item()
        if self.training:
            self.offset = y.mean().item()
            return y
        return y - self.offset


class Course(Dataset):
    def __init__(self) -> None:
        self.level = 1

    def __len__(self) -> int:
        return 16

    def __getitem__(self, index: int) -> torch.Tensor:
        return torch.full((3,), index * self.level / 16)


@torch.no_grad()
def evaluate(net: Net, margin: float) -> None:
    print([net.eval()(torch.randn(4, 3) + margin).mean() for _ in range(2)])
    net.train()


def main(out: Path, variants: list[str], resume: str | None) -> None:
    torch.manual_seed(0)
    net, course = Net(), Course()
    optimizer = torch.optim.Adam(net.parameters(), lr=0.01)
    job = SimpleNamespace(history=[torch.ones(4, 3)], saves=0, margin=0.0)
    step, penalty, lines = 0, 1.0, 0
    ahead = torch.randn(4, 3)
    saved = torch.load(resume) if resume else {}
    saved = {key: value for key, value in saved.items() if f"no-{key}" not in variants}
    if saved:
        net.load_state_dict(saved["net"])
        optimizer.load_state_dict(saved.get("optimizer", optimizer.state_dict()))
        net.offset = saved.get("offset", 0.0)
        vars(job).update((key, saved[key]) for key in vars(job) if key in saved)
        step, penalty, ahead = saved["step"], saved.get("penalty", 1.0), saved.get("ahead", ahead)
        torch.set_rng_state(saved.get("rng", torch.get_rng_state()))
        if "evaluates-again" in variants:
            evaluate(net, job.margin)

    def start_loader() -> object:
        order = range(step, 16)
        workers = int("worker" in variants)
        return iter(DataLoader(course, 1, sampler=order, num_workers=workers, generator=own))

    own = torch.Generator()
    if "worker-starts-early" not in variants:
        course.level = 1 + (step >= 2)
    lessons = start_loader()
    course.level = 1 + (step >= 2)
    while step < 12:
        if step == 2:
            course.level = 2
            lessons = start_loader()
        y = net(ahead + job.history[len(job.history) // 2] + next(lessons))
        job.history.append(ahead)
        ahead = torch.randn(4, 3)
        optimizer.zero_grad()
        (y.square().mean() + penalty * y.abs().mean()).backward()
        optimizer.step()
        step, penalty, lines = step + 1, penalty * 0.9, lines + 1
        if step % 3 == 0:
            job.margin += 0.5
            evaluate(net, job.margin)
            job.saves += 1
            state = {
                "net": net.state_dict(),
                "optimizer": optimizer.state_dict(),
                "rng": torch.get_rng_state(),
                "offset": net.offset,
            }
            state.update(vars(job), step=step, penalty=penalty, ahead=ahead)
            torch.save(state, out / f"save{job.saves}.pt")


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("out", type=Path)
    parser.add_argument("variants", nargs="*")
    parser.add_argument("--resume")
    main(**vars(parser.parse_args()))
