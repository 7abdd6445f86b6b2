"""Writes safetensors files, with nothing but PyTorch installed."""

from __future__ import annotations

import ctypes
import json
from pathlib import Path
from typing import Any, Mapping

import torch
from torch import Tensor

from .state import stored

NAMES = {torch.float32: "F32", torch.int64: "I64", torch.bool: "BOOL"}


def memory_of(tensor: Tensor) -> bytes:
    tensor = tensor.contiguous()
    return ctypes.string_at(tensor.data_ptr(), tensor.numel() * tensor.element_size())


def save(path: Path, tensors: Mapping[str, Tensor]) -> None:
    """Each tensor gets the one of the graph file's three types that fits it."""
    # Another import replaces only the files with this mark.
    header: dict[str, Any] = {"__metadata__": {"format": "pt", "written_by": "replicheck import"}}
    end = 0
    for name, tensor in tensors.items():
        empty = stored(tensor.new_empty(0))
        start, end = end, end + tensor.numel() * empty.element_size()
        shape = list(tensor.shape)
        header[name] = {"dtype": NAMES[empty.dtype], "shape": shape, "data_offsets": [start, end]}
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 8)
    with path.open("wb") as file:
        file.write(len(text).to_bytes(8, "little") + text)
        for tensor in tensors.values():
            file.write(memory_of(stored(tensor)))
