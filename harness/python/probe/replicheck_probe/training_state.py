"""The tensors of a training, in an order and under names that no variable's name has a part in."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

from . import watched
from .discovery import Discovery
from .values import digest, leaves, plain


class Named(NamedTuple):
    # `parameters`, `buffers`, `optimizer` or `averages`.
    part: str
    name: str
    value: Any


class TrainingState:
    def __init__(self, discovery: Discovery) -> None:
        self.discovery = discovery
        discovery.takes_any_name = True
        # A digest of each copy in a list or a dictionary, until it changes. One that never does
        # is no average: it may be the pretrained weights, which the script has not deleted.
        self.copies: dict[str, str | None] = {}

    def tensors(self) -> list[Named]:
        discovery = self.discovery
        # A copy that is made later, such as one of the gradients, needs the name of an average.
        discovery.takes_any_name = False
        modules = discovery.of("model", "average")
        trained = [module for entry, module in modules if "trained" in entry.traits]
        untrained = [pair for pair in modules if "trained" not in pair[0].traits]
        averages = [pair for pair in untrained if _shapes(pair[1]) in map(_shapes, trained)]
        models = [pair for pair in modules if pair not in averages]
        averages += [pair for pair in discovery.of("shadow") if self._has_changed(*pair)]
        found = _of_training(discovery, models)
        for role, copy in _numbered("ema", averages):
            found += _of_model(role, copy, "averages", "averages")
        return found

    def _has_changed(self, entry: watched.Watched, copy: Any) -> bool:
        if self.copies.get(entry.name, "") is not None:
            now = digest(watched.parameters(copy).values())
            if self.copies.setdefault(entry.name, now) != now:
                self.copies[entry.name] = None
        return self.copies[entry.name] is None


def _shapes(module: Any) -> list[Any]:
    return [plain(value).shape for value in module.parameters()]


def _of_training(discovery: Discovery, models: list[tuple[watched.Watched, Any]]) -> list[Named]:
    found = []
    for role, model in _numbered("model", models):
        found += _of_model(role, model, "parameters", "buffers")
    for role, loose in _numbered("parameter", discovery.of("parameter")):
        found.append(Named("parameters", role, loose))
    parameters = {id(value): (name, value) for part, name, value in found if part == "parameters"}
    for index, (_, optimizer) in enumerate(discovery.of("optimizer")):
        # Such as master weights, which no module holds.
        for place, value in enumerate(watched.optimized(optimizer)):
            if id(value) not in parameters:
                name = f"unattached{index + 1}_{place + 1}"
                parameters[id(value)] = (name, value)
                found.append(Named("parameters", name, value))
    states = [optimizer.state for _, optimizer in discovery.of("optimizer")]
    for name, parameter in parameters.values():
        prefix = f"optimizer.{name[len('model.') :] if name.startswith('model.') else name}"
        for own in states:
            found += [Named("optimizer", *pair) for pair in _slots(own.get(parameter), prefix)]
    return found


def _slots(slots: Any, prefix: str) -> list[tuple[str, Any]]:
    """By name: each implementation of an optimizer makes them in its own order."""
    return sorted(leaves(slots, prefix), key=lambda pair: pair[0])


def _of_model(role: str, model: Any, of_parameters: str, of_buffers: str) -> list[Named]:
    parts = [(of_parameters, watched.parameters(model))]
    if hasattr(model, "named_modules"):
        parts.append((of_buffers, watched.buffers(model)[0]))
    return [Named(part, f"{role}.{key}", own[key]) for part, own in parts for key in own]


def _numbered(role: str, objects: list[tuple[watched.Watched, Any]]) -> Iterator[tuple[str, Any]]:
    """`model`, `model2` and so on. Those that are trained come first."""
    ordered = sorted(objects, key=lambda pair: "trained" not in pair[0].traits)
    for number, (_, thing) in enumerate(ordered, 1):
        yield f"{role}{number if number > 1 else ''}", thing
