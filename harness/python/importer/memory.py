"""What each of the traced tensors holds, as operators write into them and into their views."""

from __future__ import annotations

import dataclasses
import functools
from typing import Any, NamedTuple

import torch
from torch import Tensor

from . import axes
from .batch_axis import PROBES, at, by_sample, plain
from .folding import Folded
from .refusal import MIXES_SAMPLES, Refusal
from .value import Value


@dataclasses.dataclass(eq=False)
class Content:
    """A refusal is kept as a result, and matters only if the model's outputs need that result.

    `folded` is there for a constant. With a refusal, it is a constant that differs among the
    samples, such as `torch.arange(len(x))`, which can still serve as an index.
    """

    result: Value | Refusal
    folded: Folded | None = None

    @staticmethod
    def of_constant(folded: Folded) -> Content:
        value = folded.for_one_sample()
        if value is None:
            return Content(Refusal("it depends on a sample's position in the batch"), folded)
        return Content(value, folded)

    def value(self) -> Value:
        if isinstance(self.result, Refusal):
            raise self.result
        return self.result


class View(NamedTuple):
    """Where a tensor's elements are in its storage."""

    sizes: tuple[Any, ...]
    strides: tuple[Any, ...]
    offset: Any

    @staticmethod
    def of(fake: Tensor) -> View:
        return View(tuple(fake.shape), tuple(fake.stride()), fake.storage_offset())

    def at(self, samples: int) -> tuple[list[int], list[int], int]:
        sizes, strides = ([at(plain(n), samples) for n in numbers] for numbers in self[:2])
        return sizes, strides, at(plain(self.offset), samples)

    def addresses(self, samples: int) -> Tensor:
        sizes, strides, offset = self.at(samples)
        steps = (torch.arange(size) * stride for size, stride in zip(sizes, strides))
        return functools.reduce(lambda a, b: a[..., None] + b, steps, torch.tensor(offset))


class Binding(NamedTuple):
    # It keeps the tensor alive, and so its `id` unique.
    fake: Tensor
    view: View
    content: Content
    writes_seen: int


class Memory:
    def __init__(self) -> None:
        self.bindings: dict[int, Binding] = {}
        self.writes: dict[int, list[tuple[View, Content]]] = {}

    def writes_to(self, fake: Tensor) -> list[tuple[View, Content]]:
        return self.writes.setdefault(fake.untyped_storage()._cdata, [])

    def bind(self, fake: Tensor, content: Content) -> None:
        self.bindings[id(fake)] = Binding(fake, View.of(fake), content, len(self.writes_to(fake)))

    def write(self, fake: Tensor, content: Content) -> None:
        self.writes_to(fake).append((View.of(fake), content))
        self.bind(fake, content)

    def read(self, fake: Tensor) -> Content:
        if id(fake) not in self.bindings:
            return Content(Refusal("it reads a tensor that `torch.export` did not trace"))
        _, view, content, seen = self.bindings[id(fake)]
        for written, new in self.writes_to(fake)[seen:]:
            try:
                content = overwritten(view, content, written, new)
            except Refusal as refusal:
                content = Content(refusal)
        self.bind(fake, content)
        return content


def overwritten(view: View, old: Content, written: View, new: Content) -> Content:
    """What `view` holds after `new` was written to another view of the same storage."""
    if all(view.at(samples) == written.at(samples) for samples in PROBES):
        return new
    sources = [_sources(view, written, samples) for samples in PROBES]
    if all((source < 0).all() for source in sources):
        return old
    if old.folded is not None and new.folded is not None:
        pairs = zip(sources, old.folded.tensors, new.folded.tensors)
        tensors = [torch.where(i < 0, a, b.flatten()[i.clamp(min=0)]) for i, a, b in pairs]
        constant = Content.of_constant(Folded(tensors))
        if isinstance(old.result, Value) and isinstance(new.result, Value):
            return constant
    return Content(_merged(old.value(), new.value(), sources[0], written.addresses(PROBES[0])))


def _sources(view: View, written: View, samples: int) -> Tensor:
    """For each element of `view`, its flat position in `written`, or -1."""
    ours, theirs = view.addresses(samples), written.addresses(samples).flatten()
    table = torch.full([int(torch.cat([ours.flatten(), theirs, torch.tensor([0])]).max()) + 1], -1)
    table[theirs] = torch.arange(len(theirs))
    return table[ours]


def _merged(old: Value, new: Value, sources: Tensor, written: Tensor) -> Value:
    samples = PROBES[0]
    ours = by_sample(sources, old.place, samples).reshape(samples, -1)
    theirs = by_sample(torch.arange(written.numel()).view(written.shape), new.place, samples)
    theirs = theirs.reshape(samples, -1)
    in_first_sample = torch.full([written.numel() + 1], -1)
    in_first_sample[theirs[0]] = torch.arange(new.size)
    own = in_first_sample[ours[0]]
    is_new = own >= 0
    if not ours.equal(torch.where(is_new, theirs[:, own], -1)):
        raise Refusal(f"an assignment to a part of a tensor {MIXES_SAMPLES.partition(' ')[2]}")
    if is_new.all():
        result = axes.take_fixed(axes.flat(new), 0, own)
    else:
        both = axes.concat([axes.flat(old), axes.flat(new)], 0)
        result = axes.take_fixed(
            both, 0, torch.where(is_new, old.size + own, torch.arange(old.size))
        )
    place = old.place
    if place is not None and place.inner is None:
        place = place._replace(inner=old.shape[place.axis])
    return dataclasses.replace(old, node=result.node, place=place)
