"""Sums that say how a tensor differs from another run's. `recording/lockstep.rs` describes them."""

from __future__ import annotations

import math
from typing import Any

import torch

from ..forwards import HALF_TYPES

# A prime, so that no bin follows a row or a column.
BINS = 31
# Of a smaller difference in a gradient, as a share of its norm, only the size is ever asked.
MIN_DETAILED = 1e-5
# The most elements that are widened to 64 bits at a time.
CHUNK = 1 << 20
_INTEGERS = {1: torch.uint8, 2: torch.int16, 4: torch.int32, 8: torch.int64}


class Measures:
    """Of a group of tensors. Only those that differ are listed."""

    def __init__(self) -> None:
        self.compared = 0
        self.largest_rms = 0.0
        self.different: list[dict[str, Any]] = []

    def add(self, role: str, name: str, own: Any, theirs: Any, before: Any = None) -> bool:
        """Whether they differ. `before` is what the other run had a step earlier."""
        self.compared += 1
        is_equal = not own.numel() or (own.dtype == theirs.dtype and torch.equal(own, theirs))
        facts = {} if is_equal else _difference(role, _flat(own), _flat(theirs), before)
        if role == "gradient" and own.numel():
            size = facts["size"] if "size" in facts else _finite(_square(_flat(theirs)))
            self.largest_rms = max(self.largest_rms, (size / own.numel()) ** 0.5)
        if not facts.get("differing"):
            return False
        kind = {"half": half_type([own, theirs]), "is_float": own.is_floating_point()}
        self.different.append(dict(role=role, name=name, elements=own.numel(), **kind, **facts))
        return True


def _difference(role: str, own: Any, theirs: Any, before: Any) -> dict[str, Any]:
    own = own.to(theirs.dtype)
    gap = own - theirs
    squares = torch.stack([_square(gap), _square(theirs)]).tolist()
    if role == "gradient" and 0 < squares[0] < MIN_DETAILED**2 * squares[1] < math.inf:
        return {"differing": len(gap), "gap": squares[0], "size": squares[1]}
    if not math.isfinite(squares[0]):
        # The same NaN or infinity on both sides is no difference.
        is_shared = ~own.isfinite() & ((own == theirs) | (own.isnan() & theirs.isnan()))
        own, theirs = own.masked_fill(is_shared, 0), theirs.masked_fill(is_shared, 0)
        gap = own - theirs
        if not gap.sum().isfinite():
            return {"differing": int(gap.count_nonzero()), "is_invalid": True}
    size = _square(theirs)
    change = None if before is None else (theirs - _flat(before)).nan_to_num(0, 0, 0)
    along = gap.dot(theirs)
    # Subtracting the squares would lose a small rest to rounding.
    rest = torch.addcmul(gap, theirs, -(along / size).nan_to_num(0, 0, 0))
    sums = {
        "size": size,
        "change": size if change is None else _square(change),
        "gap": _square(gap),
        "along": along,
        "across": _square(rest),
        "largest": _largest(gap),
        "scale": torch.maximum(_largest(own), _largest(theirs)),
    }
    facts: dict[str, Any] = dict(zip(sums, map(_finite, torch.stack([*sums.values()]).tolist())))
    facts["differing"] = int(gap.count_nonzero())
    if role == "gradient":
        padded = torch.nn.functional.pad(gap, (0, -len(gap) % BINS))
        facts["sketch"] = [float(f"{one:.3g}") for one in padded.view(-1, BINS).sum(0).tolist()]
    return facts


def half_type(tensors: list[Any]) -> str | None:
    """The coarsest 16-bit type among them, if any has one."""
    types = {tensor.dtype for tensor in tensors}
    return next((name for dtype, name in HALF_TYPES.items() if dtype in types), None)


def totals(tensors: list[Any]) -> dict[str, Any]:
    """They add up over the parts of a batch, however it is split."""
    total = size = 0.0
    for chunk in (chunk for one in tensors for chunk in one.detach().reshape(-1).split(CHUNK)):
        wide = chunk.double().nan_to_num(0, 0, 0)
        total, size = total + wide.sum(), size + wide.abs().sum()
    elements = sum(tensor.numel() for tensor in tensors)
    return {"elements": elements, "sum": _finite(total), "size": _finite(size)}


def checksums(batch: Any) -> tuple[list[int], int]:
    """One for each sample, without zeros at its end; and one that ignores all order."""
    rows, unordered = [], 0
    matrix = batch.detach().reshape(len(batch), -1)
    weights = 2 * torch.arange(matrix.shape[1], device=matrix.device) + 1
    for chunk in matrix.split(max(1, CHUNK // matrix.shape[1])):
        hashed = _hashed(chunk)
        unordered += int(hashed.sum())
        rows += [one % 2**32 for one in (hashed.mul_(weights).sum(1) >> 16).tolist()]
    return rows, unordered % 2**64


def row_sizes(gradient: Any) -> list[float]:
    matrix = gradient.detach().reshape(len(gradient), -1)
    sizes = torch.linalg.vector_norm(matrix, dim=1).tolist()
    return [float(f"{_finite(one):.6g}") for one in sizes]


def _hashed(tensor: Any) -> Any:
    """Each element's bits, mixed. Zero stays zero."""
    bits = tensor.contiguous().view(_INTEGERS[tensor.element_size()]).long() * 0x2545F4914F6CDD1D
    return bits.bitwise_xor_(bits >> 29)


def _flat(tensor: Any) -> Any:
    is_exact = tensor.is_floating_point() and tensor.dtype != torch.float64
    return tensor.reshape(-1).to(torch.float32 if is_exact else torch.float64)


def _square(flat: Any) -> Any:
    return flat.dot(flat)


def _largest(tensor: Any) -> Any:
    low, high = tensor.aminmax()
    return torch.maximum(-low, high)


def _finite(number: Any) -> float:
    """JSON has no NaN and no infinity."""
    value = float(number)
    return max(-1e300, min(value, 1e300)) if value == value else 0.0
