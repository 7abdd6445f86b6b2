"""A run's tensors under names that no wrapper changes, and the shards of whole tensors."""

from __future__ import annotations

import re
from typing import Any, NamedTuple

import torch

from .. import watched
from ..discovery import Discovery
from ..snapshot import HOLDING_PARAMETERS
from ..values import dense

_WRAPPERS = re.compile(
    r"(^|(?<=\.))(module|_orig_mod|_fsdp_wrapped_module|_checkpoint_wrapped_module)(\.|$)"
)


class Named(NamedTuple):
    # `trained`, `frozen`, `buffer` or `average`.
    role: str
    name: str
    tensor: Any


def plain_name(path: str) -> str:
    return _WRAPPERS.sub("", path).rstrip(".")


def prefixes(discovery: Discovery) -> dict[str, str]:
    """What the names in each object begin with. The only trained model needs nothing."""
    trained = [entry for entry, _ in discovery.of("model") if "trained" in entry.traits]
    return {e.name: "" if trained == [e] else f"{e.name}." for e in discovery.objects}


def layer_names(discovery: Discovery) -> dict[int, str]:
    """By each module's address. A wrapper has the name of its layer, and is left out."""
    begins = prefixes(discovery)
    return {
        id(part): plain_name(begins[entry.name] + path) or entry.name
        for entry, model in discovery.of("model")
        for path, part in model.named_modules()
        if not any(key and not plain_name(key) for key in part._modules)
    }


def state(discovery: Discovery) -> list[Named]:
    found: dict[int, Named] = {}
    begins = prefixes(discovery)
    for entry, thing in discovery.of(*HOLDING_PARAMETERS):
        is_module, is_trained = isinstance(thing, torch.nn.Module), "trained" in entry.traits
        for part in thing.modules() if is_module else ():
            # After an evaluation, FSDP may still hold whole copies in place of the shards.
            if hasattr(part, "_get_fsdp_state"):
                part.reshard()
        parameters = watched.parameters(thing)
        buffers = watched.buffers(thing)[0] if is_module else {}
        for key, value in [*parameters.items(), *buffers.items()]:
            if not isinstance(value, torch.Tensor):
                continue
            if entry.kind in ("average", "shadow"):
                role = "average"
            elif key in buffers:
                role = "buffer"
            else:
                role = "trained" if is_trained and value.requires_grad else "frozen"
            found.setdefault(id(value), Named(role, plain_name(begins[entry.name] + key), value))
    for entry, optimizer in discovery.of("optimizer"):
        for index, value in enumerate(watched.optimized(optimizer)):
            found.setdefault(id(value), Named("trained", f"{entry.name}.{index}", value))
    return [one for one in found.values() if not torch.nn.parameter.is_lazy(one.tensor)]


def are_whole_on_rank_0(discovery: Discovery) -> bool:
    """Otherwise each rank may hold a part of its own, as in a pipeline or under ZeRO."""
    return all(
        "replicated" in entry.traits or any(map(is_sharded, watched.parameters(thing).values()))
        for entry, thing in discovery.of("model", "parameter")
        if "trained" in entry.traits
    )


def has_parts(discovery: Discovery) -> bool:
    """Whether ranks may hold parts of the model that cannot be joined."""
    is_split = any(
        "sharded" in entry.traits and entry.kind != "model" for entry in discovery.objects
    )
    return is_split or not are_whole_on_rank_0(discovery)


def is_sharded(tensor: Any) -> bool:
    return hasattr(tensor, "placements")


def shape(tensor: Any) -> list[int]:
    """Of the whole tensor."""
    return list(tensor.shape if is_sharded(tensor) else dense(tensor).shape)


def offsets(tensor: Any) -> list[int]:
    """Where this rank's shard begins in the whole tensor."""
    locate = torch.distributed.tensor._utils.compute_local_shape_and_global_offset
    return list(locate(tensor.shape, tensor.device_mesh, tensor.placements)[1])


def whole(tensor: Any) -> Any:
    """Every rank must ask for the same tensors."""
    return dense(tensor.detach().full_tensor() if is_sharded(tensor) else tensor)


def summed(tensor: Any) -> Any:
    """The tensor with no sum over ranks left to do."""
    if not any(one.is_partial() for one in getattr(tensor, "placements", ())):
        return tensor
    replicate = torch.distributed.tensor.Replicate()
    placements = [replicate if one.is_partial() else one for one in tensor.placements]
    return tensor.redistribute(placements=placements)


def share(full: Any, like: Any) -> Any:
    """The part of a whole tensor that this rank holds of `like`, on its device."""
    full = full.to(like.device)
    if not is_sharded(like):
        return full
    mesh = like.device_mesh
    everywhere = [torch.distributed.tensor.Replicate()] * mesh.ndim
    replicated = type(like).from_local(full, mesh, everywhere, run_check=False)
    return replicated.redistribute(mesh, like.placements).to_local()


def pair(own: dict[str, Any], theirs: dict[str, Any]) -> dict[str, str]:
    """The other run's name for each of this run's. Both give a form, such as a shape, by name.

    Layers that were renamed or renumbered are paired in order.
    """
    if own.keys() != theirs.keys() and list(own.values()) == list(theirs.values()):
        return dict(zip(own, theirs))
    pairs = {name: name for name, form in own.items() if theirs.get(name) == form}
    free = [name for name in theirs if name not in pairs]
    for name in (name for name in own if name not in pairs):
        match = next((other for other in free if theirs[other] == own[name]), None)
        if match is not None:
            pairs[name] = match
            free.remove(match)
    return pairs
