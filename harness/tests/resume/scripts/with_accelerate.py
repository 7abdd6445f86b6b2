"""Accelerate, whose loader is one batch ahead, with accumulation and a validation."""

import argparse
import os

import torch
from accelerate import Accelerator
from accelerate.utils import set_seed
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

parser = argparse.ArgumentParser()
parser.add_argument("out")
parser.add_argument("variants", nargs="*")
parser.add_argument("--resume")
args = parser.parse_args()

set_seed(0)
accelerator = Accelerator(cpu=True, gradient_accumulation_steps=2)
model = nn.Sequential(nn.Linear(8, 16), nn.Dropout(0.2), nn.Linear(16, 3))
optimizer = torch.optim.AdamW(model.parameters(), lr=0.01)
scheduler = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, 40)
training, held_out = (
    DataLoader(
        TensorDataset(torch.randint(256, (size, 8)), torch.randint(3, (size,))),
        batch_size=2,
        generator=torch.Generator(),
    )
    for size in (16, 4)
)
model, optimizer, scheduler, training, held_out = accelerator.prepare(
    model, optimizer, scheduler, training, held_out
)

done = 0
if args.resume:
    accelerator.load_state(args.resume)
    done = int(args.resume.rpartition("-")[2])

for _ in range(done // len(training), 3):
    skipped = 0 if "no-skip" in args.variants else done % len(training)
    for pixels, labels in accelerator.skip_first_batches(training, skipped):
        with accelerator.accumulate(model):
            accelerator.backward(nn.functional.cross_entropy(model(pixels / 255), labels))
            optimizer.step()
            scheduler.step()
            optimizer.zero_grad()
        done += 1
        if done % 6 == 0:
            accelerator.save_state(f"{args.out}/unfinished")
            accelerator.wait_for_everyone()
            if accelerator.is_main_process:
                os.replace(f"{args.out}/unfinished", f"{args.out}/batch-{done}")
            accelerator.wait_for_everyone()
    model.eval()
    with torch.no_grad():
        for pixels, labels in held_out:
            accelerator.gather_for_metrics(model(pixels / 255).argmax(1) == labels)
    model.train()
accelerator.end_training()
