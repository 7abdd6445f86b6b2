"""Values that one run stores, so that another run of the same script can put them back."""

from __future__ import annotations

import os
import pickle
from typing import Any

import torch

from .values import dense, stored


def dump(value: Any, store: str) -> str | None:
    """The name of its file in `store`, or None if it cannot be pickled."""

    class Pickler(pickle.Pickler):
        def persistent_id(self, thing: Any) -> Any:
            if not isinstance(thing, torch.Tensor):
                return None
            # The store has each tensor once, whichever run or moment it comes from.
            tensor = dense(thing)
            return stored(tensor, store), tensor.dtype, tuple(tensor.shape), str(tensor.device)

    name = f"{os.urandom(8).hex()}.pickle"
    with open(os.path.join(store, name), "wb") as file:
        try:
            Pickler(file).dump(value)
        except (pickle.PicklingError, AttributeError, TypeError):
            return None
    return name


def load(name: str, store: str) -> Any:
    class Unpickler(pickle.Unpickler):
        def persistent_load(self, key: Any) -> Any:
            facts, dtype, shape, device = key
            if "file" in facts:
                with open(os.path.join(store, facts["file"]), "rb") as file:
                    data = bytearray(file.read())
            else:
                data = bytearray(facts["bytes"])
            flat = torch.frombuffer(data, dtype=dtype) if data else torch.empty(0, dtype=dtype)
            return flat.reshape(shape).to(device, copy=True)

    with open(os.path.join(store, name), "rb") as file:
        return Unpickler(file).load()
