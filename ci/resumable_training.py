"""A training script as users write them for a GPU: dropout, AMP and a fused optimizer.

check-resume.sh runs `replicheck resume` on it. It resumes exactly, unless `--forget` is given.
"""

import argparse
import os
from pathlib import Path

import torch
from torch import nn

STEPS, SAVE_EVERY, BATCH = 12, 4, 16


def arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    parser.add_argument("--device", choices=["cuda", "cpu"], required=True)
    parser.add_argument("--resume", type=Path)
    parser.add_argument("--forget", choices=["optimizer", "rng", "scaler"])
    return parser.parse_args()


def main() -> None:
    options = arguments()
    device = options.device
    # cuBLAS is deterministic only with this, which it reads when it starts.
    os.environ["CUBLAS_WORKSPACE_CONFIG"] = ":4096:8"
    torch.use_deterministic_algorithms(True)
    torch.manual_seed(0)
    # Dropout draws from the generator of its own device.
    generator = torch.cuda if device == "cuda" else torch

    inputs = torch.randn(STEPS, BATCH, 32).to(device)
    labels = torch.randint(4, (STEPS, BATCH)).to(device)
    model = nn.Sequential(
        nn.Linear(32, 64), nn.BatchNorm1d(64), nn.ReLU(), nn.Dropout(0.2), nn.Linear(64, 4)
    ).to(device)
    optimizer = torch.optim.AdamW(model.parameters(), lr=0.01, fused=True)
    scaler = torch.amp.GradScaler(device, init_scale=256.0, growth_interval=3)

    start = 0
    if options.resume:
        saved = torch.load(options.resume, map_location="cpu")
        start = saved["step"]
        model.load_state_dict(saved["model"])
        if options.forget != "optimizer":
            optimizer.load_state_dict(saved["optimizer"])
        if options.forget != "scaler":
            scaler.load_state_dict(saved["scaler"])
        if options.forget != "rng":
            generator.set_rng_state(saved["rng"])

    for step in range(start, STEPS):
        optimizer.zero_grad()
        with torch.autocast(device, dtype=torch.float16):
            loss = nn.functional.cross_entropy(model(inputs[step]), labels[step])
        scaler.scale(loss).backward()
        scaler.step(optimizer)
        scaler.update()
        if (step + 1) % SAVE_EVERY == 0:
            state = {
                "step": step + 1,
                "model": model.state_dict(),
                "optimizer": optimizer.state_dict(),
                "scaler": scaler.state_dict(),
                "rng": generator.get_rng_state(),
            }
            torch.save(state, options.out / "last.pt")


if __name__ == "__main__":
    main()
