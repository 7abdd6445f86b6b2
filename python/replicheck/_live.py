"""Saves live objects as the checkpoint files that the program reads."""

from __future__ import annotations

import pickle
import sys
from pathlib import Path
from typing import Iterator, Mapping

# The first that holds arrays of more than 4 GiB.
_PROTOCOL = 4


def save(value: object, path: Path) -> None:
    state = _state(value)
    # Where PyTorch is not imported, there can be no tensor.
    torch = sys.modules.get("torch")
    with path.open("wb") as file:
        if torch is None:
            pickle.dump(state, file, _PROTOCOL)
        else:
            torch.save(state, file, pickle_protocol=_PROTOCOL)


def _state(value: object) -> object:
    """`value`, with each module, optimizer or the like in it replaced by its `state_dict()`."""
    if isinstance(value, Mapping):
        return {key: _state(item) for key, item in value.items()}
    state_dict = getattr(value, "state_dict", None)
    if callable(state_dict):
        return state_dict()
    if type(value) is list or type(value) is tuple:
        return type(value)(map(_state, value))
    if isinstance(value, Iterator):
        raise TypeError(
            "an iterator is not a state: pass the module, or `dict(model.named_parameters())`"
        )
    return value
