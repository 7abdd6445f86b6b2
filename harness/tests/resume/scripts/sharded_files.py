"""FSDP2 under torchrun, with a file of DTensors for each rank, and a validation."""

import argparse
import os

import torch
import torch.distributed as dist
from torch import nn
from torch.distributed.fsdp import fully_shard

parser = argparse.ArgumentParser()
parser.add_argument("out")
parser.add_argument("variants", nargs="*")
args = parser.parse_args()

dist.init_process_group("gloo")
rank, ranks = dist.get_rank(), dist.get_world_size()
torch.manual_seed(0)
model = nn.Sequential(nn.Linear(8, 15), nn.Tanh(), nn.Linear(15, 3))
mesh = dist.init_device_mesh("cpu", (ranks,))
for part in (model[0], model[2], model):
    fully_shard(part, mesh=mesh)
optimizer = torch.optim.AdamW(model.parameters(), lr=0.01)
held_out, *data = torch.randn(13, ranks, 4, 8)[:, rank]

start = max((int(name[5:]) for name in os.listdir(args.out) if name[:5] == "step-"), default=0)
if start:
    saved = torch.load(f"{args.out}/step-{start}/rank{rank}.pt", weights_only=False)
    model.load_state_dict(saved["model"])
    if "no-optimizer" not in args.variants:
        optimizer.load_state_dict(saved["optimizer"])

for step in range(start + 1, 13):
    model(data[step - 1]).square().mean().backward()
    optimizer.step()
    optimizer.zero_grad()
    if step % 4 == 0:
        with torch.no_grad():
            model.eval()(held_out)
        model.train()
        os.makedirs(f"{args.out}/unfinished", exist_ok=True)
        state = {"model": model.state_dict(), "optimizer": optimizer.state_dict()}
        torch.save(state, f"{args.out}/unfinished/rank{rank}.pt")
        dist.barrier()
        if rank == 0:
            os.replace(f"{args.out}/unfinished", f"{args.out}/step-{step}")
        dist.barrier()
dist.destroy_process_group()
