"""A Trainer class that shuffles with a DataLoader, and saves each epoch as a renamed folder."""

from __future__ import annotations

import argparse
import copy
import random
import threading
import time
from pathlib import Path
from typing import Any

import torch
from torch import nn
from torch.optim.swa_utils import AveragedModel
from torch.utils.data import DataLoader, Dataset


class Points(Dataset):
    def __init__(self, jitter: Any) -> None:
        self.x = torch.randn(48, 6)
        self.jitter = jitter

    def __len__(self) -> int:
        return len(self.x)

    def __getitem__(self, index: int) -> dict[str, torch.Tensor]:
        noise = (self.jitter or random).gauss(0, 0.1)
        return {"x": self.x[index] + noise, "y": self.x[index].sum(0, keepdim=True)}


class Whiten(nn.Module):
    """Sets its shift from the first batch, and tracks the batches' spread."""

    def __init__(self, variants: list[str]) -> None:
        super().__init__()
        self.shift = nn.Parameter(torch.zeros(6))
        self.register_buffer("spread", torch.ones(6), persistent="unsaved-buffer" not in variants)
        self.is_set = False

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        if self.training:
            if not self.is_set:
                self.shift.data, self.is_set = -x.mean(0), True
            self.spread = self.spread.lerp(x.std(0), 0.1)
        return (x + self.shift) / self.spread


class Trainer:
    def __init__(self, out: Path, variants: list[str]) -> None:
        torch.manual_seed(0)
        if "unseeded" not in variants:
            random.seed(0)
        self.out, self.variants, self.epoch = out, variants, 0
        layers = [Whiten(variants), nn.Linear(6, 8), nn.BatchNorm1d(8), nn.Linear(8, 1)]
        self.net = nn.Sequential(*layers)
        self.best, self.swa = copy.deepcopy(self.net), AveragedModel(self.net)
        self.opt = torch.optim.SGD(self.net.parameters(), lr=0.02, momentum=0.9)
        self.plateau = torch.optim.lr_scheduler.ReduceLROnPlateau(self.opt, patience=5)
        workers = 1 if {"workers", "persistent"} & set(variants) else 0
        self.data = Points(None if workers or "unseeded" in variants else random.Random(3))
        self.order = torch.Generator().manual_seed(4) if "own-order" in variants else None
        self.loader = DataLoader(
            self.data,
            batch_size=12,
            shuffle=True,
            generator=self.order,
            num_workers=workers,
            persistent_workers="persistent" in variants,
        )
        self.go: threading.Event | None = None
        self.call: Any = self.net.forward if "direct" in variants else self.net
        if "compiled" in variants:
            self.call = torch.compile(self.net, backend="aot_eager", fullgraph=True)
            self.net[0].is_set = True

    def parts(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("net", "swa", "opt", "plateau")}

    def save(self) -> None:
        files = {name: part.state_dict() for name, part in self.parts().items()}
        files["progress"] = {"epoch": self.epoch}
        files["rng"] = {
            "torch": torch.get_rng_state(),
            "python": random.getstate(),
            "jitter": self.data.jitter and self.data.jitter.getstate(),
        }
        job = (copy.deepcopy(files), self.out / f"epoch-{self.epoch}")
        if "background" in self.variants:
            self.go = threading.Event()
            threading.Thread(target=write, args=(*job, self.go)).start()
        else:
            write(*job, None)

    def load(self, folder: Path) -> None:
        files = {path.stem: torch.load(path) for path in folder.iterdir()}
        for name, part in self.parts().items():
            if f"no-{name}" not in self.variants:
                part.load_state_dict(files[name])
        self.epoch = files["progress"]["epoch"]
        if "initialises-again" not in self.variants:
            self.net[0].is_set = True
        if "no-torch-rng" not in self.variants:
            torch.set_rng_state(files["rng"]["torch"])
        if "no-python-rng" not in self.variants:
            random.setstate(files["rng"]["python"])
        if self.data.jitter and "no-jitter" not in self.variants:
            self.data.jitter.setstate(files["rng"]["jitter"])

    def fit(self) -> None:
        while self.epoch < 4:
            for batch in self.loader:
                loss = nn.functional.mse_loss(self.call(batch["x"]), batch["y"])
                if "distils" in self.variants:
                    with torch.no_grad():
                        target = self.best.eval()(batch["x"])
                    loss = loss + nn.functional.mse_loss(self.call(batch["x"]), target)
                self.opt.zero_grad()
                loss.backward()
                self.opt.step()
                # The save that began after the last epoch lands only now.
                if self.go and not self.go.is_set():
                    self.go.set()
                    time.sleep(0.5)
            self.plateau.step(loss.item())
            self.swa.update_parameters(self.net)
            self.best.load_state_dict(self.net.state_dict())
            self.epoch += 1
            self.save()


def write(files: dict[str, Any], folder: Path, go: threading.Event | None) -> None:
    if go:
        go.wait(2)
    unfinished = folder.with_name(f"{folder.name}.tmp")
    unfinished.mkdir()
    for name, state in files.items():
        torch.save(state, unfinished / f"{name}.pt")
    unfinished.rename(folder)


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("out", type=Path)
    parser.add_argument("variants", nargs="*")
    parser.add_argument("--resume", type=Path)
    arguments = parser.parse_args()
    trainer = Trainer(arguments.out, arguments.variants)
    if arguments.resume:
        trainer.load(arguments.resume)
    trainer.fit()
