"""Trains a small network with BatchNorm on the digits, under DistributedDataParallel.

    torchrun --standalone --nproc-per-node 2 ddp_digits.py data/digits-train.safetensors --out runs

It is sound: it resumes exactly, and trains the same model on any number of ranks up to the
batch statistics, which each rank computes for itself. `--fault` switches on one common mistake.
"""

from __future__ import annotations

import argparse
import os
from pathlib import Path
from typing import Any

import torch
import torch.distributed as dist
from safetensors.torch import load_file
from torch import nn
from torch.nn.parallel import DistributedDataParallel

STEPS = 12
SAVE_EVERY = 4
GLOBAL_BATCH = 64

FAULTS = {
    "none": "nothing is wrong",
    "same-batch": "every rank trains on rank 0's samples",
    "optimizer": "a resumed run does not load the optimizer's momentum",
    "unseeded": "the weights start from other random numbers in each run",
}


def network() -> nn.Module:
    return nn.Sequential(
        nn.Conv2d(1, 8, 3, padding=1, bias=False),
        nn.BatchNorm2d(8),
        nn.GELU(),
        nn.AvgPool2d(2),
        nn.Flatten(),
        nn.Linear(8 * 4 * 4, 10),
    )


def save(state: dict[str, Any], path: Path) -> None:
    """A kill in the middle of it leaves the last checkpoint whole."""
    path.parent.mkdir(parents=True, exist_ok=True)
    torch.save(state, path.with_suffix(".tmp"))
    path.with_suffix(".tmp").replace(path)


def train(args: argparse.Namespace, device: torch.device) -> None:
    rank, ranks = dist.get_rank(), dist.get_world_size()
    if args.fault == "unseeded":
        torch.seed()
    else:
        torch.manual_seed(args.seed)
    digits = load_file(args.data)
    images, labels = digits["x"].to(device) / 16, digits["y"].to(device).long()
    order = torch.randperm(len(images), generator=torch.Generator().manual_seed(args.seed))

    model = network().to(device)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.05, momentum=0.9)
    done = 0
    if args.resume:
        saved = torch.load(args.resume, map_location=device)
        model.load_state_dict(saved["model"])
        if args.fault != "optimizer":
            optimizer.load_state_dict(saved["optimizer"])
        done = saved["step"]
    wrapped = DistributedDataParallel(model)

    for step in range(done + 1, STEPS + 1):
        shares = order[(step - 1) * GLOBAL_BATCH : step * GLOBAL_BATCH].chunk(ranks)
        batch = shares[0 if args.fault == "same-batch" else rank]
        optimizer.zero_grad()
        loss = nn.functional.cross_entropy(wrapped(images[batch]), labels[batch])
        loss.backward()
        optimizer.step()
        if step % SAVE_EVERY == 0 and rank == 0:
            print(f"step {step}: loss {loss.item():.4f}")
            state = {"model": model.state_dict(), "optimizer": optimizer.state_dict(), "step": step}
            save(state, args.out / "last.pt")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--resume", metavar="CHECKPOINT")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    faults = "; ".join(f"{name}: {meaning}" for name, meaning in FAULTS.items())
    parser.add_argument("--fault", choices=FAULTS, default="none", help=faults)
    args = parser.parse_args()

    device = torch.device("cpu")
    if args.device == "cuda":
        device = torch.device("cuda", int(os.environ["LOCAL_RANK"]))
        torch.cuda.set_device(device)
        torch.backends.cudnn.deterministic = True
    dist.init_process_group("nccl" if args.device == "cuda" else "gloo")
    train(args, device)
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
