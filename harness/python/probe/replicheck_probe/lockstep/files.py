"""The tensors of one step of one rank: a file of bytes, and a list with a line for each."""

from __future__ import annotations

import json
import mmap
import os
from collections.abc import Iterable
from typing import Any

import torch

from ..values import memory

ALIGNMENT = 64


class StepFile:
    def __init__(self, folder: str, step: int, rank: int) -> None:
        self.path = os.path.join(folder, f"{step}-{rank}")

    def exists(self) -> bool:
        return os.path.exists(f"{self.path}.list")

    def remove(self) -> None:
        os.remove(f"{self.path}.list")
        os.remove(self.path)

    def append(self, tensors: Iterable[tuple[str, str, Any]], **facts: Any) -> None:
        """Each tensor comes with its role and its name."""
        os.makedirs(os.path.dirname(self.path), exist_ok=True)
        with open(self.path, "ab") as data, open(f"{self.path}.list", "a") as lines:
            print(json.dumps(facts), file=lines)
            for role, name, tensor in tensors:
                tensor = tensor.cpu().contiguous()
                data.write(bytes(ALIGNMENT - data.tell() % ALIGNMENT))
                dtype = str(tensor.dtype).rpartition(".")[2]
                print(json.dumps([role, name, dtype, list(tensor.shape), data.tell()]), file=lines)
                data.write(memory(tensor))

    def read(self) -> Stored:
        stored = Stored()
        with open(self.path, "rb") as data, open(f"{self.path}.list") as lines:
            is_empty = not os.path.getsize(self.path)
            mapped = b"" if is_empty else mmap.mmap(data.fileno(), 0, access=mmap.ACCESS_COPY)
            for line in map(json.loads, lines):
                if isinstance(line, dict):
                    stored.facts.update(line)
                    continue
                role, name, dtype, shape, offset = line
                dtype, count = getattr(torch, dtype), torch.Size(shape).numel()
                if count:
                    flat = torch.frombuffer(mapped, dtype=dtype, count=count, offset=offset)
                else:
                    flat = torch.empty(0, dtype=dtype, device="cpu")
                tensors = stored.gradients if role == "gradient" else stored.state
                tensors[name] = flat.view(shape)
                stored.roles.setdefault(name, role)
        return stored


class Stored:
    def __init__(self) -> None:
        self.facts: dict[str, Any] = {}
        self.state: dict[str, Any] = {}
        self.roles: dict[str, str] = {}
        self.gradients: dict[str, Any] = {}
