"""The sound training script of probe.py. It resumes by itself, and logs its own cost."""

from __future__ import annotations

import argparse
import json
import resource
import statistics
import time
from pathlib import Path

import torch
from torch import nn


def build(is_transformer: bool, dropout: float) -> nn.Module:
    if not is_transformer:
        return nn.Sequential(nn.Linear(256, 4), nn.Tanh(), nn.Linear(4, 1))
    # 10 million parameters in 156 tensors.
    layers = (
        nn.TransformerEncoderLayer(256, 4, 1024, dropout, batch_first=True) for _ in range(13)
    )
    return nn.Sequential(*layers)


def train(args: argparse.Namespace) -> list[float]:
    """Gives each step's CPU time."""
    out, passes = args.out, args.accumulate
    torch.set_num_threads(1)
    torch.manual_seed(0)
    model = build(args.transformer, 0.0 if passes else 0.1)
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-5)
    start, times = 0, []
    if saves := sorted(out.glob("step-*.pt")):
        saved = torch.load(saves[-1])
        model.load_state_dict(saved["model"])
        optimizer.load_state_dict(saved["optimizer"])
        torch.set_rng_state(saved["rng"])
        start = saved["step"]
    for step in range(start + 1, args.steps + 1):
        began = time.process_time()
        optimizer.zero_grad()
        parts = torch.randn(args.sequences, 16, 256).chunk(passes or 1)
        for part in parts:
            (model(part).square().mean() / len(parts)).backward()
        optimizer.step()
        times.append(time.process_time() - began)
        if step % args.save_every == 0:
            state = {"model": model.state_dict(), "optimizer": optimizer.state_dict()}
            torch.save({**state, "rng": torch.get_rng_state(), "step": step}, out / "unfinished")
            (out / "unfinished").replace(out / f"step-{step:06}.pt")
    return times


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    parser.add_argument("log", help="gets a line at the start of each run, and one at its end")
    parser.add_argument("--transformer", action="store_true")
    parser.add_argument("--steps", type=int, required=True)
    parser.add_argument("--save-every", type=int, required=True)
    parser.add_argument("--sequences", type=int, default=2, help="of 16 tokens, in a batch")
    parser.add_argument("--accumulate", type=int, default=0, help="passes, with no dropout")
    args = parser.parse_args()
    with open(args.log, "a", buffering=1) as log:
        print("{}", file=log)
        if times := train(args):
            megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
            print(json.dumps({"step": statistics.median(times), "megabytes": megabytes}), file=log)


if __name__ == "__main__":
    main()
