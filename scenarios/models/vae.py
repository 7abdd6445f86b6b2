"""A small variational autoencoder for the digits, made of cells like those of NVAE.

replicheck import scenarios/models/vae.py:make --to FOLDER
"""

from __future__ import annotations

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.nn.utils.parametrizations import weight_norm

WIDTH, LATENT = 8, 2


def conv(inputs: int, outputs: int, kernel: int, stride: int = 1, groups: int = 1) -> nn.Module:
    layer = nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, groups=groups, bias=False)
    return weight_norm(layer)


def norm(channels: int) -> nn.Module:
    return nn.SyncBatchNorm(channels, momentum=0.05)


class Cell(nn.Module):
    """A residual block that ends with squeeze-excite."""

    def __init__(self, *layers: nn.Module) -> None:
        super().__init__()
        self.body = nn.Sequential(*layers)
        self.gate = nn.Sequential(nn.Linear(WIDTH, 4), nn.ReLU(), nn.Linear(4, WIDTH), nn.Sigmoid())

    def forward(self, x: Tensor) -> Tensor:
        y = self.body(x)
        return x + 0.1 * y * self.gate(y.mean((2, 3)))[:, :, None, None]


def encoder_cell() -> Cell:
    first, second = ([norm(WIDTH), nn.SiLU(), conv(WIDTH, WIDTH, 3)] for _ in range(2))
    return Cell(*first, *second)


def decoder_cell() -> Cell:
    wide = 2 * WIDTH
    return Cell(
        *(norm(WIDTH), conv(WIDTH, wide, 1)),
        *(norm(wide), nn.SiLU(), conv(wide, wide, 3, groups=wide)),
        *(norm(wide), nn.SiLU(), conv(wide, WIDTH, 1)),
    )


class Vae(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.encoder = nn.Sequential(
            *(conv(1, WIDTH, 3), encoder_cell()),
            *(conv(WIDTH, WIDTH, 3, stride=2), encoder_cell()),
            *(nn.ELU(), conv(WIDTH, 2 * LATENT, 1)),
        )
        self.decoder = nn.Sequential(
            *(conv(LATENT, WIDTH, 1), decoder_cell()),
            *(nn.Upsample(scale_factor=2), decoder_cell()),
            *(nn.ELU(), nn.Conv2d(WIDTH, 1, 3, padding=1)),
        )

    def forward(self, x: Tensor) -> dict[str, Tensor]:
        """`x` has pixels from 0 to 16. The loss is the negative ELBO of one image, in nats."""
        pixels = x / 16
        mean, log_deviation = self.encoder(2 * pixels - 1).chunk(2, dim=1)
        deviation = log_deviation.exp()
        logits = self.decoder(mean + deviation * torch.randn_like(mean))
        errors = F.binary_cross_entropy_with_logits(logits, pixels, reduction="none")
        divergence = 0.5 * (mean**2 + deviation**2 - 1) - log_deviation
        loss = errors.sum((1, 2, 3)) + divergence.sum((1, 2, 3))
        return {"loss": loss.mean(), "logits": logits}


def make() -> tuple[nn.Module, dict[str, Tensor]]:
    torch.manual_seed(0)
    return Vae(), {"x": 16 * torch.rand(8, 1, 8, 8)}
