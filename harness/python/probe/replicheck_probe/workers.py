"""What a DataLoader's worker draws for its first batch. It has no journal, so it leaves a file."""

from __future__ import annotations

import contextlib
import json
import os
from typing import Any, Callable

import torch

from . import scopes, watched
from .values import leaves, text_digest


def around_fetch(folder: str, original: Callable[..., Any]) -> Callable[..., Any]:
    reported: set[int] = set()

    def fetch(fetcher: Any, indices: Any) -> Any:
        if torch.utils.data.get_worker_info() is None or os.getpid() in reported:
            return original(fetcher, indices)
        reported.add(os.getpid())
        before = _states(fetcher.dataset)
        batch = original(fetcher, indices)
        after = _states(fetcher.dataset)
        listed = [str(index) for _, index in leaves(indices)]
        facts = {
            "indices": text_digest(" ".join(listed)),
            "last_index": "".join(listed[-1:]),
            "draws": {k: v + after[k] for k, v in before.items() if after.get(k, v) != v},
        }
        with contextlib.suppress(OSError), open(_path(folder, os.getpid()), "w") as file:
            json.dump(facts, file)
        return batch

    return fetch


def take(folder: str, process: int) -> dict[str, Any] | None:
    """What a worker has left, once."""
    with contextlib.suppress(OSError):
        with open(_path(folder, process)) as file:
            facts: dict[str, Any] = json.load(file)
        os.remove(file.name)
        return facts
    return None


def _path(folder: str, process: int) -> str:
    return os.path.join(folder, f"worker-{process}")


def generators(dataset: Any) -> dict[str, Any]:
    """Those that a data set may draw from."""
    found = watched.global_generators()
    for scope in scopes.of_object(dataset):
        for key, value in scope.items.items():
            if watched.is_generator(value) and all(value is not one for one in found.values()):
                found[scopes.join(scope.name, key)] = value
    return found


def _states(dataset: Any) -> dict[str, str]:
    """Nothing if they cannot be read: no failure of the probe may reach the script."""
    with contextlib.suppress(Exception):
        return {name: watched.generator_digest(one) for name, one in generators(dataset).items()}
    return {}
