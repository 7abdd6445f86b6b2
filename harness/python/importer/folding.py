"""Tensors that depend on no input and no state. PyTorch itself computes them, once."""

from __future__ import annotations

import dataclasses
from typing import Any, Sequence

import torch
from torch import Tensor
from torch.utils import _pytree as pytree

from .batch_axis import PROBES, Place, Size, at, by_sample, plain
from .refusal import MIXES_SAMPLES, Refusal
from .value import Value, of_tensor


@dataclasses.dataclass(eq=False)
class Folded:
    """The tensor for each batch size of `PROBES`. It is one object if the size plays no part."""

    tensors: Sequence[Tensor]

    @staticmethod
    def fixed(tensor: Tensor) -> Folded:
        return Folded([tensor.detach().contiguous()] * len(PROBES))

    @staticmethod
    def like(fake: Tensor) -> Folded:
        """Zeros that stand for an argument of which only the shape and the type matter."""
        zero = torch.zeros([], dtype=fake.dtype)
        return Folded([zero.expand([at(plain(n), size) for n in fake.shape]) for size in PROBES])

    def for_one_sample(self) -> Value | None:
        """The constant that every sample has, if there is one."""
        small, large = self.tensors
        if small is large or (small.shape == large.shape and _same(small, large)):
            return of_tensor(small)
        for place in self._places():
            parts = torch.cat([by_sample(x, place, n) for x, n in zip(self.tensors, PROBES)])
            if _same(parts, parts[:1]):
                is_level = _same(parts[0], parts[0].narrow(place.axis, 0, 1))
                is_free = is_level and parts[0].shape[place.axis] > 1
                return of_tensor(parts[0].clone(), Place(place.axis, None) if is_free else place)
        return None

    def within(self, x: Value, axis: int) -> Value:
        """Turns positions along the batch's axis of `x` into positions within each sample.

        This is for `x[torch.arange(len(x)), ...]`, where each sample picks its own elements.
        """
        inner = (x.place and x.place.inner) or x.shape[axis]
        for place in self._places():
            parts = [by_sample(tensor, place, n) for tensor, n in zip(self.tensors, PROBES)]
            owners = [(part // inner % len(part)).movedim(0, -1) for part in parts]
            own = torch.cat([part // (inner * len(part)) * inner + part % inner for part in parts])
            if _same(own, own[:1]) and all(_same(o, torch.arange(o.shape[-1])) for o in owners):
                return of_tensor(own[0], place)
        raise Refusal(MIXES_SAMPLES)

    def _places(self) -> list[Place]:
        small, large = (tensor.shape for tensor in self.tensors)
        axes = [axis for axis, (a, b) in enumerate(zip(small, large)) if a != b]
        if len(small) != len(large) or len(axes) != 1:
            return []
        size = small[axes[0]] // PROBES[0]
        if [small[axes[0]], large[axes[0]]] != [size * samples for samples in PROBES]:
            return []
        return [Place(axes[0], inner) for inner in range(size, 0, -1) if size % inner == 0]


def _same(a: Tensor, b: Tensor) -> bool:
    return bool(((a == b) | ((a != a) & (b != b))).all())


def fold(op: Any, args: Any, kwargs: Any) -> Any:
    """Runs an operator whose tensor arguments are all `Folded`. It changes none of them."""
    leaves = pytree.tree_leaves((args, kwargs))
    varies = any(
        isinstance(x, Size) or (isinstance(x, Folded) and x.tensors[0] is not x.tensors[1])
        for x in leaves
    )

    def run(probe: int) -> Any:
        def real(x: Any) -> Any:
            if isinstance(x, Folded):
                return x.tensors[probe].clone() if op._schema.is_mutable else x.tensors[probe]
            return at(x, PROBES[probe])

        result = op(*pytree.tree_map(real, args), **pytree.tree_map(real, kwargs))
        if "empty" in op.__name__:
            result.zero_()
        return pytree.tree_map_only(Tensor, Tensor.contiguous, result)

    results = [run(probe) for probe in range(len(PROBES))] if varies else [run(0)] * len(PROBES)
    return pytree.tree_map(lambda *tensors: Folded(tensors), *results)
