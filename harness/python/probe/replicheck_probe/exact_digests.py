"""Digests of every element of many tensors, at about the speed of reading them.

Snapshots of scripts store them, so their definition in docs/script-scenarios.md must not change.
A hash function is several times too slow, and cannot run on a GPU. So a large tensor is first
folded, on its own device, into sums of integers. Any change of one element changes those.
"""

from __future__ import annotations

import hashlib
import math
from collections.abc import Sequence
from typing import Any

import torch

from . import reads
from .reads import Later
from .values import describe, memory, plain

# In 64-bit words. It is odd, so that a change of every word's highest bit does not cancel.
ROW = 255
MAX_UNFOLDED = 4096
# Tensors of one shape are stacked up to this size. A GPU pays for each call, a CPU for each copy.
STACK_BYTES = {True: 1 << 17, False: 1 << 26}
# The most that is copied at a time, unless one tensor is larger.
BATCH_BYTES = 1 << 26
FIGURE_SAMPLE = 4096


def digests(values: Sequence[Any]) -> Later[list[str]]:
    """Eight hex digits for each tensor or plain value, as it is now. Nothing waits for a device."""
    found = [""] * len(values)
    groups: dict[tuple[Any, Any, Any], list[tuple[int, Any]]] = {}
    for index, value in enumerate(values):
        if isinstance(value, torch.Tensor):
            tensor = plain(value)
            key = (tensor.device, tensor.dtype, tensor.shape)
            groups.setdefault(key, []).append((index, tensor))
        else:
            found[index] = _hash(describe(value).encode(errors="replace"), b"")
    # For each device: the folded tensors, and the index, heading and length of each.
    pieces: dict[Any, list[Any]] = {}
    places: dict[Any, list[tuple[int, bytes, int]]] = {}
    with torch.no_grad():
        for (device, dtype, shape), group in groups.items():
            heading = f"{str(dtype).rpartition('.')[2]} {list(shape)}".encode()
            folded = _folded([tensor for _, tensor in group])
            pieces.setdefault(device, []).append(folded.view(-1))
            length = 8 * folded.shape[1]
            places.setdefault(device, []).extend((index, heading, length) for index, _ in group)
        joined = [torch.cat(own) for own in pieces.values()]

    def finish(copies: list[Any]) -> list[str]:
        for copy, own in zip(copies, places.values()):
            data, start = memoryview(memory(copy)), 0
            for index, heading, length in own:
                found[index] = _hash(heading, data[start : start + length])
                start += length
        return found

    return reads.later(joined, finish)


def _hash(heading: bytes, data: bytes | memoryview) -> str:
    hasher = hashlib.sha256(heading + b"\0")
    hasher.update(data)
    return hasher.hexdigest()[:8]


def _folded(tensors: list[Any]) -> Any:
    """A matrix of words, with a short row for each of the tensors, which have one shape."""
    size = tensors[0].numel() * tensors[0].element_size()
    if not size:
        return tensors[0].new_empty((len(tensors), 0), dtype=torch.int64)
    count = max(1, STACK_BYTES[reads.is_on_host(tensors[0])] // size)
    batch = max(1, BATCH_BYTES // (count * size)) * count
    results = []
    for first in range(0, len(tensors), batch):
        own = tensors[first : first + batch]
        blocks = [_words(own[start : start + count]) for start in range(0, len(own), count)]
        while blocks[0].shape[1] > MAX_UNFOLDED:
            blocks = [_fold(blocks)]
        results += blocks
    return torch.cat(results)


def _words(tensors: list[Any]) -> Any:
    """A row for each tensor: its bytes, filled up with zeros to whole words."""
    stacked = (torch.stack(tensors) if len(tensors) > 1 else tensors[0]).contiguous()
    elements, width = tensors[0].numel(), stacked.element_size()
    # An axis of length 1 may have any stride, which a view as another type refuses.
    block = stacked.as_strided((len(tensors), elements), (elements, 1))
    if elements * width % 8 or block.storage_offset() * width % 8:
        zeros = block.new_zeros((len(tensors), -elements * width % 8), dtype=torch.int8)
        block = torch.cat([block.view(torch.int8), zeros], 1)
    return block.view(torch.int64)


def _fold(blocks: list[Any]) -> Any:
    """Cuts each tensor's words into rows. It gives their sums, the columns' sums, and the rest."""
    length = blocks[0].shape[1]
    rows = length // ROW
    cut = [block.as_strided((block.shape[0], rows, ROW), (length, ROW, 1)) for block in blocks]
    rests = [block.narrow(1, rows * ROW, length % ROW) for block in blocks]
    # The second sum finds the tensor in the processor's cache.
    of_rows, of_columns = zip(*[(words.sum(2), words.sum(1)) for words in cut])
    return torch.cat([torch.cat(of_rows), torch.cat(of_columns), torch.cat(rests)], 1)


def root_mean_square(values: Sequence[Any]) -> Later[str | None]:
    """Of evenly spaced elements of all the tensors. It is text, since JSON has no NaN."""
    tensors = [plain(value).detach() for value in values if isinstance(value, torch.Tensor)]
    samples = [one.reshape(-1)[:: one.numel() // FIGURE_SAMPLE | 1].clone() for one in tensors]

    def finish(copies: list[Any]) -> str | None:
        count = sum(len(copy) for copy in copies)
        total = sum(float(copy.double().square().sum()) for copy in copies)
        return repr(math.sqrt(total / count)) if count else None

    return reads.later(samples, finish)
