"""The module's `state_dict()`, as the graph file lists it."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor, nn

from .refusal import Refusal

STORED_AS = {"f32": torch.float32, "i64": torch.int64, "bool": torch.bool}


def type_of(tensor: Tensor) -> str:
    return "f32" if tensor.is_floating_point() else "bool" if tensor.dtype == torch.bool else "i64"


def stored(tensor: Tensor) -> Tensor:
    return tensor.detach().to(STORED_AS[type_of(tensor)])


def owned(module: nn.Module) -> dict[str, Tensor]:
    """Every parameter and buffer, under each of its names."""
    every = (module.named_parameters, module.named_buffers)
    return {name: x for named in every for name, x in named(remove_duplicate=False)}


class ParameterMemory:
    """Finds tensors that the optimizer changes along with a parameter, as the graph would not."""

    def __init__(self, module: nn.Module) -> None:
        self.by_storage: dict[int | None, list[tuple[str, Tensor]]] = {}
        for name, x in module.named_parameters():
            if x.requires_grad and address(x):
                self.by_storage.setdefault(address(x), []).append((name, x))

    def refuse_sharing(self, name: str, tensor: Tensor) -> None:
        for other, parameter in self.by_storage.get(address(tensor), ()):
            if parameter is not tensor and overlap(parameter, tensor):
                raise Refusal(
                    f"`{name}` shares its memory with the parameter `{other}`. "
                    "Use that parameter in `forward` instead"
                )


def address(x: Tensor) -> int | None:
    is_plain = not nn.parameter.is_lazy(x) and x.layout == torch.strided
    return x.untyped_storage().data_ptr() if is_plain else None


def overlap(a: Tensor, b: Tensor) -> bool:
    """Whether two views of one storage have an element in common."""
    if a.dtype != b.dtype:
        return False
    marks = torch.zeros(a.untyped_storage().nbytes() // a.element_size(), dtype=torch.bool)
    of_a, of_b = (marks.as_strided(x.shape, x.stride(), x.storage_offset()) for x in (a, b))
    of_a.fill_(True)
    return bool(of_b.any())


def table(module: nn.Module) -> list[dict[str, Any]]:
    """The `tensors` of the graph file."""
    tensors, memory = owned(module), ParameterMemory(module)
    entries: dict[int, dict[str, Any]] = {}
    for name, tensor in module.state_dict(keep_vars=True).items():
        if id(tensors.get(name)) != id(tensor):
            raise Refusal(f"`{name}` is in the `state_dict()`, but is no parameter or buffer")
        if isinstance(tensor, nn.parameter.UninitializedTensorMixin):
            raise Refusal(f"`{name}` has no shape yet. Call the module once before you return it")
        role = "buffer"
        if isinstance(tensor, nn.Parameter):
            role = "parameter" if tensor.requires_grad else "frozen"
        if role != "buffer" and tensor.dtype != torch.float32:
            raise Refusal(f"`{name}` is {tensor.dtype}. Return `module.float()` instead")
        if tensor.is_complex() or tensor.layout != torch.strided:
            raise Refusal(f"`{name}` is complex or sparse, which is not supported")
        memory.refuse_sharing(name, tensor)
        entry = {"name": name, "role": role, "shape": list(tensor.shape), "type": type_of(tensor)}
        first = entries.setdefault(id(tensor), entry)
        if first is not entry:
            first.setdefault("aliases", []).append(name)
    for name, tensor in module.named_parameters():
        if id(tensor) not in entries:
            raise Refusal(f"the parameter `{name}` is not in the `state_dict()`")
    return list(entries.values())
