"""A regression with a schedule, an average and accumulation, which saves in several ways.

usage: saver.py OUT [VARIANT...], alone or under torchrun. It resumes by itself from OUT/state.
"""

import copy
import os
import shutil
import sys
import threading
from pathlib import Path

import torch
import torch.distributed as dist
from torch import nn

out, variants = Path(sys.argv[1]), sys.argv[2:]
rank, ranks = int(os.environ.get("RANK", 0)), int(os.environ.get("WORLD_SIZE", 1))
torch.manual_seed(0)
data = torch.randn(24, ranks, 8, 6)
net = nn.Sequential(nn.Linear(6, 32), nn.BatchNorm1d(32), nn.Linear(32, 1))
smooth = copy.deepcopy(net).requires_grad_(False)
optimizer = torch.optim.Adam(net.parameters(), lr=0.01)
schedule = torch.optim.lr_scheduler.ExponentialLR(optimizer, 0.9)
parts = {"net": net, "smooth": smooth, "optimizer": optimizer, "schedule": schedule}
own = f"rank{rank if 'rank-files' in variants else 0}"
call, writer, best, done = net, None, None, 0
if ranks > 1:
    dist.init_process_group("gloo")
    call = nn.parallel.DistributedDataParallel(net, broadcast_buffers="local" not in variants)


def load(folder):
    state = {}
    for path in folder.glob(f"{own}-*.pt"):
        state.update(torch.load(path))
    for name, part in parts.items():
        part.load_state_dict(state[name])
    return state["done"]


def write(state):
    folder = out / "state"
    if "falls-back" in variants and folder.exists():
        shutil.copytree(folder, out / "older", dirs_exist_ok=True)
    folder.mkdir(exist_ok=True)
    files = {"a": {"net": state.pop("net")}} if "two-files" in variants else {}
    for name, contents in {**files, "b": state}.items():
        path = folder / f"{own}-{name}.pt"
        if {"in-place", "falls-back"} & set(variants):
            torch.save(contents, path)
            continue
        torch.save(contents, out / f"{own}.tmp")
        if "removes-first" in variants:
            path.unlink(missing_ok=True)
        os.replace(out / f"{own}.tmp", path)


def save():
    global writer, best
    state = {"done": done, **{name: part.state_dict() for name, part in parts.items()}}
    if "best" in variants:
        best = best or (copy.deepcopy if "copied" in variants else dict)(net.state_dict())
        state["best"] = best
    if "half" in variants:
        state["net"] = {key: value.bfloat16().to(value) for key, value in state["net"].items()}
    for key in ("1.running_mean", "1.running_var") if "mean" in variants else ():
        state["net"][key] = state["net"][key] / ranks
        dist.all_reduce(state["net"][key])
    if "export" in variants:
        torch.save(copy.deepcopy(net).half().state_dict(), out / "export.pt")
    if "thread" in variants:
        writer = threading.Thread(target=write, args=(state,))
        writer.start()
    elif own == f"rank{rank}":
        write(state)


if list(out.glob("state/*.pt")):
    try:
        done = load(out / "state")
    except (RuntimeError, OSError):
        done = load(out / "older")
    if "catches-up" in variants:
        schedule.step()

while done < 24:
    if writer and "waits" in variants:
        writer.join()
    batch = data[done, rank]
    nn.functional.mse_loss(call(batch), batch[:, :1]).backward()
    done += 1
    is_due = done % (7 if "odd" in variants else 6) == 0
    if done % 2 == 0:
        optimizer.step()
        optimizer.zero_grad()
        for name, update in {
            "average": lambda: torch._foreach_lerp_(
                list(smooth.parameters()), [weight.detach() for weight in net.parameters()], 0.1
            ),
            "schedule": schedule.step,
        }.items():
            if is_due and f"before-{name}" in variants:
                save()
                is_due = False
            update()
    if is_due:
        save()
if ranks > 1:
    dist.barrier()
    dist.destroy_process_group()
