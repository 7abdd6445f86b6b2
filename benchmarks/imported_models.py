"""The models of imported.py. Each function gives a module and a batch, for `replicheck import`.

As a script, it adds labels to the file of images that it is given.
"""

import sys
from pathlib import Path
from typing import Any

import torch

Model = tuple[torch.nn.Module, Any]
# Of the models of images.
CLASSES = 1000


def images(count: int) -> torch.Tensor:
    return torch.randn(count, 3, 128, 128)


def resnet18() -> Model:
    import torchvision

    return torchvision.models.resnet18(), images(32)


def mobilenet_v2() -> Model:
    import torchvision

    return torchvision.models.mobilenet_v2(), images(16)


def vit() -> Model:
    from torchvision.models import VisionTransformer

    module = VisionTransformer(
        image_size=128, patch_size=16, num_layers=6, num_heads=3, hidden_dim=192, mlp_dim=768
    )
    return module, images(16)


def gpt2() -> Model:
    from transformers import GPT2Config, GPT2LMHeadModel

    sizes = {"n_layer": 4, "n_embd": 256, "n_head": 4, "n_positions": 128, "vocab_size": 4096}
    config = GPT2Config(**sizes, bos_token_id=0, eos_token_id=0, use_cache=False)
    words = torch.randint(config.vocab_size, (8, config.n_positions))
    return GPT2LMHeadModel(config), {"input_ids": words, "labels": words.clone()}


def add_labels(path: str) -> None:
    from safetensors.torch import load, save_file

    tensors = load(Path(path).read_bytes())
    save_file(tensors | {"y": torch.randint(CLASSES, (len(tensors["x"]),))}, path)


if __name__ == "__main__":
    add_labels(sys.argv[1])
