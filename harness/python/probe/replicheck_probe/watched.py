"""The kinds of object that hold training state, and how to read each."""

from __future__ import annotations

import random
import sys
import weakref
from collections.abc import Iterator
from typing import Any, Callable

import torch

from .reads import Later, combined
from .values import describe_later, digest_later, leaves, text_digest, whole_digest

SCALER = getattr(torch.amp, "GradScaler", None) or torch.cuda.amp.GradScaler
# Those of a scheduler's private attributes that are not caches or counts of calls.
_PRIVATE_STATE = ("_schedulers", "_milestones")


class Watched:
    """An object under the script's name for it. `get` gives None once the script has dropped it."""

    def __init__(self, name: str, kind: str, thing: Any) -> None:
        self.name = name
        self.kind = kind
        self.type = type(thing).__name__
        self.traits: list[str] = []
        self.get: Callable[[], Any]
        try:
            self.get = weakref.ref(thing)
        except TypeError:
            self.get = _Held(thing)


class _Held:
    """Acts as a weak reference, which a dictionary or a NumPy generator does not allow."""

    def __init__(self, thing: Any) -> None:
        self.thing = thing

    def references(self) -> int:
        return sys.getrefcount(self.thing)

    def __call__(self) -> Any:
        return self.thing if self.references() > _UNUSED else None


_UNUSED = _Held(object()).references()


def parameters(thing: Any) -> dict[str, Any]:
    """Of a module, a lone parameter, or a plain container of tensors."""
    if isinstance(thing, torch.nn.Module):
        return {_unwrapped(key): value for key, value in thing.named_parameters()}
    return dict(leaves(thing))


def buffers(module: Any) -> tuple[dict[str, Any], list[Any]]:
    """Those that `state_dict()` would hold, and the rest."""
    saved, unsaved = {}, []
    for path, part in module.named_modules():
        for key, value in part._buffers.items():
            if value is None:
                continue
            if key in part._non_persistent_buffers_set:
                unsaved.append(value)
            else:
                saved[_unwrapped(f"{path}.{key}" if path else key)] = value
    return saved, unsaved


def _unwrapped(key: str) -> str:
    return key.replace("_orig_mod.", "")


def mode(module: Any) -> str:
    """`train`, `eval`, or which layers alone are in evaluation mode."""
    layers = [(path, part) for path, part in module.named_modules() if not part._modules]
    evaluating = [_unwrapped(path) for path, part in layers if not part.training]
    if len(evaluating) in (0, len(layers)):
        return "eval" if evaluating else "train"
    more = f" and {len(evaluating) - 1} more" if len(evaluating) > 1 else ""
    return f"eval in {evaluating[0]}{more}"


def optimized(optimizer: Any) -> list[Any]:
    listed = [value for group in optimizer.param_groups for value in group["params"]]
    # ZeRO-3 lists them only during a step.
    return listed or [key for key in optimizer.state if isinstance(key, torch.Tensor)]


def optimizer_state(optimizer: Any, names: dict[int, str]) -> Iterator[tuple[str, Any]]:
    """The optimizer's state by parameter name."""
    for name, parameter in named(optimizer, names):
        # The state is a defaultdict, which indexing would add to.
        yield from leaves(optimizer.state.get(parameter, {}), name)


def other_devices(optimizer: Any, names: dict[int, str]) -> Iterator[tuple[str, str]]:
    """The optimizer's state that is not on the device of its parameter."""
    for name, parameter in named(optimizer, names):
        for key, value in leaves(optimizer.state.get(parameter, {}), name):
            if isinstance(value, torch.Tensor) and value.dim() and value.device != parameter.device:
                yield f"{key}.device", f"{value.device}, its parameter on {parameter.device}"


def named(optimizer: Any, names: dict[int, str]) -> list[tuple[str, Any]]:
    """By name, so that the order in which the optimizer lists them does not matter."""
    listed = enumerate(optimized(optimizer))
    pairs = [(names.get(id(value), f"unattached{index}"), value) for index, value in listed]
    return sorted(pairs, key=lambda pair: pair[0])


def gradients(optimizer: Any, names: dict[int, str]) -> dict[str, Any]:
    return {name: value.grad for name, value in named(optimizer, names) if value.grad is not None}


def hyperparameters(optimizer: Any) -> dict[str, Later[str] | str]:
    """The hyperparameters, under keys such as `lr` or, with several groups, `group1.lr`."""
    groups = optimizer.param_groups
    found = {}
    for index, group in enumerate(groups):
        own = {key: group[key] for key in group if key not in ("params", "param_names")}
        for key, value in leaves(own, f"group{index}" if len(groups) > 1 else ""):
            found[key] = describe_later(value)
    return found


def plain_state(thing: Any) -> dict[str, Any]:
    """Of a scheduler or a scaler."""
    if isinstance(thing, SCALER):
        return {key.lstrip("_"): value for key, value in leaves(thing.state_dict())}
    return {
        key: value
        for key, value in leaves(thing.state_dict())
        if all(word in _PRIVATE_STATE or not word.startswith("_") for word in key.split("."))
    }


def state_digest(thing: Any) -> Later[str]:
    """Of the same. A scaler's `state_dict()` would wait for the device twice."""
    if not isinstance(thing, SCALER):
        return digest_later(plain_state(thing).values())
    streak = thing._init_growth_tracker if thing._growth_tracker is None else thing._growth_tracker
    settings = [thing._growth_factor, thing._backoff_factor, thing._growth_interval]
    texts = map(describe_later, [scale(thing), streak, *settings])
    return combined(lambda *words: text_digest(" ".join(words)), *texts)


def scale(scaler: Any) -> Any:
    """A tensor, or a number before its first use."""
    return scaler._init_scale if scaler._scale is None else scaler._scale


def is_generator(thing: Any) -> bool:
    """Whether it is a random generator with a state."""
    kinds: tuple[type, ...] = (torch.Generator, random.Random)
    if "numpy.random" in sys.modules:
        kinds += (sys.modules["numpy.random"].Generator, sys.modules["numpy.random"].RandomState)
    return issubclass(type(thing), kinds) and not issubclass(type(thing), random.SystemRandom)


def generator_digest(generator: Any) -> str:
    if isinstance(generator, torch.Generator):
        return whole_digest(generator.get_state())
    if isinstance(generator, random.Random):
        _, words, gauss = random.Random.getstate(generator)
        return text_digest(f"{hash(words)} {gauss}")
    if hasattr(generator, "bit_generator"):
        state = generator.bit_generator.state
    else:
        state = generator.get_state(legacy=False)
    return text_digest(" ".join(str(value) for _, value in leaves(state)))


def global_generators() -> dict[str, Any]:
    """It imports and initialises nothing that the script has not."""
    found = {"python": vars(random)["_inst"], "torch": torch.default_generator}
    if "numpy.random" in sys.modules:
        found["numpy"] = sys.modules["numpy.random"].mtrand._rand
    if torch.cuda.is_initialized():
        # Each rank calls its own GPU's `cuda`, so that they can be compared.
        current = torch.cuda.current_device()
        for index, generator in enumerate(torch.cuda.default_generators):
            if index == current or torch._C._cuda_hasPrimaryContext(index):
                found["cuda" if index == current else f"cuda:{index}"] = generator
    return found
