"""Which of the script's objects hold training state."""

from __future__ import annotations

import re
from typing import Any

import torch
from torch.nn.parallel import DataParallel, DistributedDataParallel
from torch.optim import lr_scheduler
from torch.utils.data import DataLoader, Sampler

from . import frames, walk, watched
from .values import dense
from .watched import Watched

_SCHEDULERS = (lr_scheduler.LRScheduler, lr_scheduler.ReduceLROnPlateau)
_AVERAGE = re.compile(r"(^|[._])(ema|swa|shadows?|polyak|avg|average[ds]?)($|[._\d])", re.I)
# DeepSpeed's optimizers that give each rank a part of the float32 weights and of their state.
_ZERO = ("deepspeed.runtime.zero.stage", "deepspeed.runtime.bf16_optimizer")
_WRAPPING = re.compile(r"\.(module|_orig_mod)(?=\.|$)")


class Discovery:
    def __init__(self) -> None:
        self.objects: list[Watched] = []
        # Instances of the user's classes, whose attributes may be counters.
        self.holders: list[Watched] = []
        # Parameters that belong to no module and no optimizer.
        self.free: list[Watched] = []
        # The name of a `set` whose order an optimizer's parameters have.
        self.ordering_set: str | None = None
        # Each parameter's name, by its address.
        self.names: dict[int, str] = {}
        # Whether a plain container with the shapes of a model is an average, whatever its name.
        self.takes_any_name = False

    def of(self, *kinds: str) -> list[tuple[Watched, Any]]:
        pairs = [(entry, entry.get()) for entry in self.objects if entry.kind in kinds]
        return [(entry, thing) for entry, thing in pairs if thing is not None]

    def entry(self, thing: Any) -> Watched | None:
        return next((entry for entry in self.objects if entry.get() is thing), None)

    def owner(self, module: Any) -> Watched | None:
        """The watched module that `module` is, wraps, or is a part of."""
        inner = _unwrap(module)
        roots = self.of("model", "average")
        return next((e for e, root in roots if any(m is inner for m in root.modules())), None)

    def is_stale(self) -> bool:
        return any(entry.get() is None for entry in self.objects)

    def search(self) -> None:
        """Searches the script again. An object keeps the name that it was first given."""
        found = [(_WRAPPING.sub("", name), thing) for name, thing in walk.reachable()]
        optimizers = _innermost(_instances(found, torch.optim.Optimizer))
        fresh = [Watched(name, "optimizer", thing) for name, thing in optimizers]
        trained = {id(value) for _, thing in optimizers for value in watched.optimized(thing)}
        fresh += _modules(found, trained)
        modules = [entry.get() for entry in fresh[len(optimizers) :]]
        fresh += _loose_tensors(found, trained, modules) + self._shadows(found, modules)
        if any(_is_from(thing, _ZERO) for _, thing in found):
            for entry in fresh:
                if entry.kind in ("optimizer", "parameter"):
                    entry.traits.append("sharded")
        fresh += _others(found)
        # A dictionary that the script has replaced may live on in its last checkpoint.
        kept = [(None if e.kind == "shadow" else self.entry(e.get()), e) for e in fresh]
        taken = {old.name for old, _ in kept if old}
        for old, entry in kept:
            if old:
                entry.name, entry.kind = old.name, old.kind
                continue
            # A path through a library's internals says less than the class does.
            if entry.name == "self" or "._" in entry.name:
                entry.name = entry.type
            while entry.name in taken:
                entry.name += "'"
            taken.add(entry.name)
        self.objects = fresh
        self.holders = [
            Watched(name, "holder", thing)
            for name, thing in found
            if frames.is_users_class(type(thing)) and name.count(".") < 3
        ][:64]
        self._name_parameters()
        self.free = _free_parameters(found, trained)
        self.ordering_set = _ordering_set(found, [thing for _, thing in optimizers], self.names)
        for entry, optimizer in self.of("optimizer"):
            if any(id(value) not in self.names for value in watched.optimized(optimizer)):
                entry.traits.append("unattached")

    def _shadows(self, found: list[tuple[str, Any]], modules: list[Any]) -> list[Watched]:
        """Averages that are kept in plain containers."""
        owned = [[dense(value) for value in module.parameters()] for module in modules]
        memory = {value.data_ptr() for own in owned for value in own}
        of_each = [{value.shape for value in own} - {()} for own in owned]
        known = {entry.name for entry in self.objects if entry.kind == "shadow"}
        entries = []
        for name, thing in _instances(found, (dict, list)):
            is_named = name in known or _AVERAGE.search(name)
            if not (is_named or self.takes_any_name):
                continue
            items = list(thing.values() if isinstance(thing, dict) else thing)
            if not all(isinstance(item, torch.Tensor) for item in items):
                continue
            tensors = [dense(item) for item in items]
            shapes = {tensor.shape for tensor in tensors}
            is_like_model = any(own & shapes and (is_named or own <= shapes) for own in of_each)
            if is_like_model and not any(tensor.data_ptr() in memory for tensor in tensors):
                entries.append(Watched(name, "shadow", thing))
        return entries

    def _name_parameters(self) -> None:
        owners = [pair for pair in self.of("model", "parameter") if "trained" in pair[0].traits]
        several = sum(entry.kind == "model" for entry, _ in owners) > 1
        self.names = {}
        for entry, thing in owners:
            for key, value in watched.parameters(thing).items():
                qualified = f"{entry.name}.{key}" if several else key
                self.names[id(value)] = qualified if key else entry.name


def _instances(found: list[tuple[str, Any]], kinds: Any) -> list[tuple[str, Any]]:
    # `isinstance` would ask a proxy for its class, and so run the script's code.
    return [(name, thing) for name, thing in found if issubclass(type(thing), kinds)]


def _is_from(thing: Any, modules: str | tuple[str, ...]) -> bool:
    return str(type(thing).__module__).startswith(modules)


def _innermost(optimizers: list[tuple[str, Any]]) -> list[tuple[str, Any]]:
    """Lightning's and Accelerate's wrappers only pass calls on to an optimizer that they hold."""
    return [(name, thing) for name, thing in optimizers if "state" in walk.attributes(thing)]


def _unwrap(module: Any) -> Any:
    while True:
        if isinstance(module, (DataParallel, DistributedDataParallel)):
            module = module.module
        elif "_orig_mod" in module._modules:
            module = module._orig_mod
        else:
            return module


def _modules(found: list[tuple[str, Any]], trained: set[int]) -> list[Watched]:
    """The outermost modules that hold any tensor."""
    modules = [pair for pair in _instances(found, torch.nn.Module) if "_modules" in vars(pair[1])]
    wrappers = [thing for _, thing in _instances(modules, DistributedDataParallel)]
    broadcast = {id(_unwrap(thing)) for thing in wrappers if thing.broadcast_buffers}
    # A communication hook may let the ranks diverge on purpose, as local SGD's does.
    replicated = {
        id(_unwrap(thing))
        for thing in wrappers
        if not (getattr(thing, "_comm_hooks", None) or thing.parameters_to_ignore)
    }
    plain = [(name, thing) for name, thing in modules if _unwrap(thing) is thing]
    parts = {
        id(_unwrap(part))
        for _, thing in plain
        for part in thing._modules.values()
        if part is not None
    }
    entries, shapes = [], {}
    for name, module in plain:
        values = list(module.parameters())
        if id(module) in parts or not (values or list(module.buffers())):
            continue
        entry = Watched(name, "model", module)
        # DeepSpeed's optimizer holds copies of the parameters.
        is_known = trained and not _is_from(module, "deepspeed.")
        if any(id(value) in trained if is_known else value.requires_grad for value in values):
            entry.traits.append("trained")
        if any(id(part) in broadcast for part in module.modules()):
            entry.traits.append("broadcast")
        if any(_is_shard(value) for value in values):
            entry.traits.append("sharded")
            if _is_fully_sharded(module):
                entry.traits.append("fully_sharded")
        elif id(module) in replicated:
            entry.traits.append("replicated")
        shapes[entry] = [dense(value).shape for value in values]
        entries.append(entry)
    trained_shapes = [shapes[entry] for entry in entries if "trained" in entry.traits]
    for entry in entries:
        is_copy = shapes[entry] in trained_shapes or _AVERAGE.search(entry.name)
        if is_copy and "trained" not in entry.traits:
            entry.kind = "average"
    return entries


def _is_shard(value: Any) -> bool:
    signs = ("_local_tensor", "_is_flat_param", "_fsdp_flattened", "ds_id", "tensor_model_parallel")
    return any(hasattr(value, sign) for sign in signs)


def _is_fully_sharded(module: Any) -> bool:
    """Whether it is FSDP or ZeRO that splits a sharded module, with no tensor parallelism."""
    values = list(module.parameters())
    if any(hasattr(part, "_get_fsdp_state") for part in module.modules()):
        return all(len(getattr(value, "placements", ())) <= 1 for value in values)
    signs = ("_local_tensor", "tensor_model_parallel")
    return not any(hasattr(value, sign) for value in values for sign in signs)


def _loose_tensors(
    found: list[tuple[str, Any]], trained: set[int], modules: list[Any]
) -> list[Watched]:
    """Parameters that belong to no module."""
    loose = trained - {id(value) for module in modules for value in module.parameters()}
    entries = []
    # A loop's variable may still hold a list's last item, in one run and not in another.
    in_lists = {
        id(item): f"{name}.{index}"
        for name, items in reversed(_instances(found, list))
        if loose and len(items) <= walk.MAX_ITEMS and "param_groups" not in name
        for index, item in enumerate(items)
    }
    for name, thing in _instances(found, torch.Tensor):
        # One that only the optimizer still holds is reported there, as unattached.
        if id(thing) in loose and "param_groups" not in name:
            entries.append(Watched(in_lists.get(id(thing), name), "parameter", thing))
            entries[-1].traits.append("trained")
    return entries


def _free_parameters(found: list[tuple[str, Any]], trained: set[int]) -> list[Watched]:
    modules = [thing for _, thing in _instances(found, torch.nn.Module)]
    own = (walk.attributes(module).get("_parameters", {}).values() for module in modules)
    held = trained | {id(value) for values in own for value in values}
    parameters = _instances(found, torch.nn.Parameter)
    return [Watched(name, "parameter", one) for name, one in parameters if id(one) not in held]


def _ordering_set(
    found: list[tuple[str, Any]], optimizers: list[Any], names: dict[int, str]
) -> str | None:
    """The set may hold the parameters or their names, with or without a wrapper's prefix."""

    def is_for(member: Any, parameter: Any) -> bool:
        name = names.get(id(parameter), "\0")
        is_name = type(member) is str and (member.endswith(name) or name.endswith(member))
        return is_name or member is parameter

    groups = [group["params"] for optimizer in optimizers for group in optimizer.param_groups]
    for name, members in _instances(found, (set, frozenset)):
        if any(len(one) == len(members) > 1 and all(map(is_for, members, one)) for one in groups):
            return name
    return None


def _others(found: list[tuple[str, Any]]) -> list[Watched]:
    entries = [Watched(name, "scheduler", thing) for name, thing in _instances(found, _SCHEDULERS)]
    scalers = _instances(found, watched.SCALER)
    entries += [Watched(name, "scaler", thing) for name, thing in scalers if thing.is_enabled()]
    data_sources = _instances(found, (Sampler, DataLoader))
    # Of those deep in a library, one of each class is enough: a sampler is only listed.
    samplers = {
        type(thing) if "._" in name or name.count(".") > 1 else name: Watched(
            name, "sampler", thing
        )
        for name, thing in _instances(data_sources, Sampler)
    }
    entries += samplers.values()
    shuffling = {
        id(value) for _, thing in data_sources for value in walk.attributes(thing).values()
    }
    shared = watched.global_generators()
    for name, thing in [*shared.items(), *found]:
        if watched.is_generator(thing) and all(entry.get() is not thing for entry in entries):
            entries.append(Watched(name, "generator", thing))
            if id(thing) in shuffling:
                entries[-1].traits.append("shuffles")
            if shared.get(name) is thing:
                entries[-1].traits.append("global")
    return entries
