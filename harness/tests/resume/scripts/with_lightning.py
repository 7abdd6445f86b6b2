"""Lightning, which does not save the random state unless the module does."""

from __future__ import annotations

import argparse
import os
from typing import Any

import lightning
import torch
from lightning.pytorch.callbacks import ModelCheckpoint
from torch import nn
from torch.utils.data import DataLoader, TensorDataset


class Classifier(lightning.LightningModule):
    def __init__(self, variants: list[str]) -> None:
        super().__init__()
        layers = [nn.Linear(8, 16), nn.BatchNorm1d(16), nn.Dropout(0.2), nn.Linear(16, 3)]
        self.net = nn.Sequential(*layers)
        self.variants, self.rng = variants, None

    def training_step(self, batch: list[torch.Tensor], index: int) -> torch.Tensor:
        return nn.functional.cross_entropy(self.net(batch[0]), batch[1])

    def validation_step(self, batch: list[torch.Tensor], index: int) -> None:
        self.log("loss", self.training_step(batch, index), sync_dist=True)

    def configure_optimizers(self) -> Any:
        optimizer = torch.optim.Adam(self.parameters(), lr=0.01)
        return [optimizer], [torch.optim.lr_scheduler.StepLR(optimizer, 1, 0.5)]

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        if "no-rng" not in self.variants:
            checkpoint["rng"] = torch.get_rng_state()

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        self.rng = checkpoint.get("rng")
        if "no-scheduler" in self.variants:
            checkpoint["lr_schedulers"] = []

    def on_train_start(self) -> None:
        if self.rng is not None:
            torch.set_rng_state(self.rng)


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("out")
    parser.add_argument("variants", nargs="*")
    parser.add_argument("--resume")
    args = parser.parse_args()
    lightning.seed_everything(0)
    data = TensorDataset(torch.randn(32, 8), torch.randint(3, (32,)))
    saver = ModelCheckpoint(args.out)
    trainer = lightning.Trainer(
        max_epochs=4,
        accelerator="cpu",
        logger=False,
        enable_progress_bar=False,
        devices=int(os.environ.get("WORLD_SIZE", 1)),
        callbacks=[saver],
    )
    held_out = TensorDataset(torch.randn(16, 8), torch.randint(3, (16,)))
    loaders = [DataLoader(one, 8, generator=torch.Generator()) for one in (data, held_out)]
    trainer.fit(Classifier(args.variants), *loaders, ckpt_path=args.resume)
