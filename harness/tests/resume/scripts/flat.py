"""A language model in global variables: no DataLoader, a hand-written schedule, and accumulation.

usage: flat.py OUT [VARIANT...]. It resumes by itself from the newest file in OUT.
"""

import glob
import os
import sys
import time

import numpy as np
import torch
from torch import nn

out, variants = sys.argv[1], sys.argv[2:]
torch.manual_seed(1)
text = torch.randint(20, (2000,))
model = nn.Sequential(
    nn.Embedding(20, 8), nn.Flatten(), nn.Linear(32, 16), nn.Dropout(0.1), nn.Linear(16, 20)
)
by_hand = "by-hand" in variants
velocity = [torch.zeros_like(weight) for weight in model.parameters()]
opt = None if by_hand else torch.optim.AdamW(model.parameters())
picker = torch.Generator().manual_seed(2)
ema = {name: weight.detach().clone() for name, weight in model.named_parameters()}
polished = [weight.detach().clone() for weight in model.parameters()]
batches = warm = blends = tokens = 0

files = glob.glob(os.path.join(glob.escape(out), "step*.pt"))
if files and "never-loads" not in variants:
    by_time = None if "sorted-as-text" in variants else os.path.getmtime
    saved = torch.load(max(files, key=by_time))
    model.load_state_dict(saved["model"], **({"assign": True} if "assign" in variants else {}))
    if opt and "no-optimizer" not in variants:
        opt.load_state_dict(saved["opt"])
    if opt and "elsewhere" in variants:
        moments = opt.state[model[0].weight]
        moments["exp_avg"] = moments["exp_avg"].to("meta")
    torch.set_rng_state(saved["rng"])
    if "no-picker" not in variants:
        picker.set_state(saved["picker_rng"])
    batches = saved["batches"]
    for name in ("velocity", "ema", "polished", "warm", "blends", "tokens"):
        if f"no-{name}" not in variants:
            globals()[name] = saved[name]

while batches < 24:
    starts = torch.randint(len(text) - 5, (8, 1), generator=picker)
    if "rebinds" in variants:
        if batches % 6 == 0:
            shifter = np.random.default_rng(batches)
        starts = starts // shifter.integers(1, 4)
    window = text[starts + torch.arange(5)]
    nn.functional.cross_entropy(model(window[:, :4]), window[:, 4]).backward()
    batches, tokens = batches + 1, tokens + window.numel()
    if batches % 2 == 0:
        warm, blends = warm + 1, blends + 1
        rate = 0.01 * min(1, warm / 20)
        with torch.no_grad():
            if opt:
                opt.param_groups[0]["lr"] = rate
                opt.step()
            for (name, weight), speed, slow in zip(model.named_parameters(), velocity, polished):
                if by_hand:
                    weight -= rate * speed.mul_(0.9).add_(weight.grad)
                ema[name].lerp_(weight, 1 / (1 + blends))
                slow.lerp_(weight, 0.1)
        model.zero_grad()
    if "rebinds" in variants:
        ema = {name: value * 0.99 for name, value in ema.items()}
    if batches % (11 if "saves-mid-accumulation" in variants else 6) == 0:
        state = {
            "model": model.state_dict(),
            "opt": opt and opt.state_dict(),
            "rng": torch.get_rng_state(),
            "picker_rng": picker.get_state(),
            "batches": batches,
            "saved_at": time.time(),
            "ema": ema,
            "polished": polished,
            "warm": warm,
            "blends": blends,
            "tokens": tokens,
        }
        torch.save({**state, "velocity": velocity}, os.path.join(out, f"step{batches}.pt"))
