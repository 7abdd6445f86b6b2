"""The state that the last step leaves. No later step shows it.

By then the process group may be gone, and the ranks may not wait for each other. So each rank
stores its own shards, and nothing is sent.
"""

from __future__ import annotations

import os
from typing import Any

import torch

from ..values import dense
from . import tensors
from .files import StepFile, Stored
from .tensors import Named


class LastState:
    """Holds the tensors that entered the latest step, since the script may drop its objects."""

    def __init__(self) -> None:
        self.tensors: dict[str, Named] = {}
        # The script makes new tensors for these, so the ones that are held would be out of date.
        self.replaced: set[str] = set()
        self.steps = 0
        # One in training mode since that step, as in `update_bn`. It changes buffers on purpose.
        self.has_later_forward = False
        # Where this rank's shards begin in their whole tensors.
        self.offsets: dict[str, list[int]] = {}

    def hold(self, state: list[Named]) -> None:
        before, self.tensors = self.tensors, {one.name: one for one in state}
        self.steps, self.has_later_forward = self.steps + 1, False
        for _, name, tensor in state:
            is_new = name not in before or before[name].tensor is not tensor
            if is_new and name in before:
                self.replaced.add(name)
            if is_new and tensors.is_sharded(tensor):
                self.offsets[name] = tensors.offsets(tensor)

    def current(self) -> list[Named]:
        """One step does not show which buffers and averages the script replaces."""
        roles = ("buffer", "average") if self.steps > 1 and not self.has_later_forward else ()
        return [
            one
            for one in self.tensors.values()
            if one.role == "trained" or (one.role in roles and one.name not in self.replaced)
        ]

    def share(self, whole: Any, one: Named) -> Any:
        """The part of a whole tensor that this rank holds."""
        is_sharded = tensors.is_sharded(one.tensor)
        part = _part(whole, self.offsets[one.name], dense(one.tensor)) if is_sharded else whole
        return part.to(one.tensor.device)

    def store(self, file: StepFile, ranks: int, only_shards: bool) -> None:
        kept = [one for one in self.current() if not only_shards or tensors.is_sharded(one.tensor)]
        shards = {
            name: [self.offsets[name], tensors.shape(tensor)]
            for _, name, tensor in kept
            if tensors.is_sharded(tensor)
        }
        file.append((role, name, dense(tensor)) for role, name, tensor in kept)
        # A file with no facts is not complete.
        file.append((), ranks=ranks, shards=shards)


def file_of(folder: str, step: int, rank: int) -> StepFile:
    """`step` is the one that would follow."""
    return StepFile(os.path.join(folder, "last"), step, rank)


def read(folder: str, step: int) -> list[Stored]:
    """What each rank has stored, or nothing unless all have."""
    found: list[Stored] = []
    while not found or len(found) < found[0].facts["ranks"]:
        file = file_of(folder, step, len(found))
        if not file.exists() or not (stored := file.read()).facts:
            return []
        found.append(stored)
    return found


def whole(stored: list[Stored], rank: int, name: str) -> Any:
    """That rank's tensor, or all ranks' shards of it. None if it was not stored."""
    if name not in stored[rank].facts["shards"]:
        return stored[rank].state.get(name)
    shape = stored[rank].facts["shards"][name][1]
    joined = torch.zeros(shape, dtype=stored[rank].state[name].dtype, device="cpu")
    for one in stored:
        if name in one.state and one.state[name].numel():
            _part(joined, one.facts["shards"][name][0], one.state[name]).copy_(one.state[name])
    return joined


def _part(whole: Any, offsets: list[int], shard: Any) -> Any:
    if not shard.numel():
        return whole.new_empty(shard.shape)
    return whole[tuple(slice(start, start + size) for start, size in zip(offsets, shard.shape))]
