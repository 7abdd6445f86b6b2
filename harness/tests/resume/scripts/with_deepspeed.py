"""DeepSpeed in bfloat16, at the ZeRO stage that a variant names. It resumes from `latest`."""

import argparse
import importlib
import os

os.environ["DS_ACCELERATOR"] = "cpu"

import deepspeed
import torch
from torch import nn

parser = argparse.ArgumentParser()
parser.add_argument("out")
parser.add_argument("variants", nargs="*")
args = parser.parse_args()

# Without this it compiles an extension for its collectives.
importlib.import_module("deepspeed.comm.torch").build_shm_op = lambda: None
if "RANK" in os.environ:
    torch.distributed.init_process_group("gloo")
else:
    os.environ.update(RANK="0", LOCAL_RANK="0", WORLD_SIZE="1")
    store = torch.distributed.HashStore()
    torch.distributed.init_process_group("gloo", store=store, rank=0, world_size=1)
torch.manual_seed(0)
model = nn.Sequential(nn.Linear(8, 16), nn.Tanh(), nn.Linear(16, 2))
data = torch.randn(12, torch.distributed.get_world_size(), 4, 8).bfloat16()
engine, *_ = deepspeed.initialize(
    model=model,
    optimizer=torch.optim.AdamW(model.parameters(), lr=0.01),
    config={
        "train_micro_batch_size_per_gpu": 4,
        "bf16": {"enabled": True},
        "zero_optimization": {
            "stage": 3 if "zero-3" in args.variants else 2,
            "reduce_bucket_size": 1000,
        },
        "zero_allow_untested_optimizer": True,
    },
    dist_init_required=False,
)
if os.path.exists(f"{args.out}/latest"):
    engine.load_checkpoint(args.out, load_optimizer_states="no-optimizer" not in args.variants)

for batch in data[engine.global_steps :, engine.global_rank]:
    engine.backward(engine(batch).float().square().mean())
    engine.step()
    if engine.global_steps % 4 == 0:
        engine.save_checkpoint(args.out)
torch.distributed.destroy_process_group()
