"""A tiny transformer that predicts each pixel of a digit from the pixels before it.

replicheck import scenarios/models/transformer.py:make --to FOLDER
"""

from __future__ import annotations

import torch
from torch import Tensor, nn
from torch.nn import functional as F

LEVELS, PIXELS, WIDTH = 17, 64, 16


class Transformer(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.tokens = nn.Embedding(LEVELS, WIDTH)
        self.positions = nn.Parameter(0.1 * torch.randn(PIXELS - 1, WIDTH))
        self.block = nn.TransformerEncoderLayer(
            WIDTH, 2, 2 * WIDTH, dropout=0.1, activation="gelu", batch_first=True, norm_first=True
        )
        self.norm = nn.LayerNorm(WIDTH)
        self.head = nn.Linear(WIDTH, LEVELS, bias=False)
        self.head.weight = self.tokens.weight
        nn.init.normal_(self.tokens.weight, std=0.1)

    def forward(self, x: Tensor) -> dict[str, Tensor]:
        """The loss is a mean over the pixels that have ink, as a language model ignores padding."""
        pixels = x.flatten(1)
        mask = nn.Transformer.generate_square_subsequent_mask(PIXELS - 1)
        hidden = self.block(self.tokens(pixels[:, :-1]) + self.positions, mask, is_causal=True)
        logits = self.head(self.norm(hidden))
        loss = F.cross_entropy(logits.flatten(0, 1), pixels[:, 1:].flatten(), ignore_index=0)
        return {"loss": loss, "logits": logits}


def make() -> tuple[nn.Module, dict[str, Tensor]]:
    torch.manual_seed(0)
    return Transformer(), {"x": torch.randint(LEVELS, (8, 1, 8, 8))}
