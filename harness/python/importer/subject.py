"""The user's module and batch, as `make()` gives them."""

from __future__ import annotations

import contextlib
import dataclasses
import importlib
import importlib.util
import inspect
import os
import sys
from collections.abc import Mapping
from typing import Any, Iterator

import torch
from torch import Tensor, nn

from .refusal import Refusal, from_error, summary

TARGET = "y"


def target_name(inputs: Mapping[str, Any]) -> str:
    """What a data file calls the targets."""
    return "target" if TARGET in inputs else TARGET


def call_entry(entry: str) -> Any:
    """Calls the function of `file.py:function` or `package.module:function`."""
    source, _, name = entry.rpartition(":")
    if not source or not name.isidentifier():
        raise Refusal("it is not of the form `models.py:make` or `package.module:make`")
    is_file = source.endswith(".py") or os.sep in source
    if is_file and not os.path.isfile(source):
        raise Refusal(f"there is no file {source}")
    sys.path[:0] = [os.path.dirname(os.path.abspath(source))] * is_file + [os.getcwd()]
    sys.argv = [source]
    torch.manual_seed(0)
    try:
        module = run_file(source) if is_file else importlib.import_module(source)
        if not callable(getattr(module, name, None)):
            raise Refusal(f"{source} has no function `{name}`")
        return getattr(module, name)()
    except Refusal:
        raise
    except (Exception, SystemExit) as error:
        raise from_error(f"it raised {summary(error)}", error) from error


def run_file(path: str) -> Any:
    name = os.path.splitext(os.path.basename(path))[0]
    spec = importlib.util.spec_from_file_location(name, os.path.abspath(path))
    if spec is None or spec.loader is None:
        raise Refusal(f"{path} is no Python file")
    module = importlib.util.module_from_spec(spec)
    sys.modules.setdefault(name, module)
    spec.loader.exec_module(module)
    return module


def named_arguments(module: nn.Module, batch: Any) -> tuple[dict[str, Any], int, Any]:
    """The arguments by name, how many of them go by position, and the target if there is one."""
    declared = inspect.signature(module.forward).parameters.values()
    kinds = {parameter.kind for parameter in declared}
    names = [x.name for x in declared if x.kind in (x.POSITIONAL_ONLY, x.POSITIONAL_OR_KEYWORD)]
    if isinstance(batch, Mapping):
        arguments = dict(batch)
        takes_it = TARGET in (x.name for x in declared) or inspect.Parameter.VAR_KEYWORD in kinds
        return arguments, 0, None if takes_it else arguments.pop(TARGET, None)
    values = list(batch) if isinstance(batch, (list, tuple)) else [batch]
    has_target = len(values) == len(names) + 1 and inspect.Parameter.VAR_POSITIONAL not in kinds
    target = values.pop() if has_target else None
    names += [f"input{index}" for index in range(len(names), len(values))]
    return dict(zip(names, values)), len(values), target


def has_tensor(value: Any) -> bool:
    if isinstance(value, (Mapping, list, tuple)):
        return any(map(has_tensor, value.values() if isinstance(value, Mapping) else value))
    return hasattr(value, "shape")


def fields(result: Any) -> dict[Any, Any]:
    if isinstance(result, Mapping):
        return dict(result)
    if dataclasses.is_dataclass(result):
        return {field.name: getattr(result, field.name) for field in dataclasses.fields(result)}
    if isinstance(result, (list, tuple)):
        return dict(zip(getattr(result, "_fields", range(len(result))), result))
    return {0: result} if isinstance(result, Tensor) else {}


def tensors_of(result: Any) -> Iterator[Tensor]:
    if isinstance(result, Tensor):
        yield result
    else:
        for part in fields(result).values():
            yield from tensors_of(part)


def loss_and_output(result: Any) -> dict[str, Tensor]:
    """The loss is the result named `loss`, or else the first one if that is a single number."""
    parts = fields(result)
    loss, others = parts.pop("loss", None), list(tensors_of(parts))
    if loss is None and others and others[0].dim() == 0:
        loss = others.pop(0)
    found = {"loss": loss, "output": others[0] if others else None}
    return {key: value for key, value in found.items() if isinstance(value, Tensor)}


class Subject:
    def __init__(self, made: Any) -> None:
        if not (
            isinstance(made, (tuple, list)) and len(made) == 2 and isinstance(made[0], nn.Module)
        ):
            raise Refusal(f"it must return `(module, batch)`, and returned a {type(made).__name__}")
        self.module: nn.Module = made[0].cpu()
        self.arguments, self.positional, target = named_arguments(*made)
        self.inputs = {
            name: value.detach().cpu()
            for name, value in self.arguments.items()
            if isinstance(value, Tensor)
        }
        self.target = None if target is None else torch.as_tensor(target).detach().cpu()
        self.samples = self.count_samples()

    def count_samples(self) -> int:
        for name, value in self.arguments.items():
            if name not in self.inputs and has_tensor(value):
                raise Refusal(
                    f"the argument `{name}` is a {type(value).__name__}, and not a tensor"
                )
        if not self.inputs:
            raise Refusal("the batch has no tensor")
        tensors = {
            **self.inputs,
            **({} if self.target is None else {target_name(self.inputs): self.target}),
        }
        if len({x.shape[:1] for x in tensors.values()}) > 1 or not all(
            x.dim() and x.numel() for x in tensors.values()
        ):
            shapes = ", ".join(f"`{name}` is {list(x.shape)}" for name, x in tensors.items())
            raise Refusal(f"every tensor must have the samples on axis 0, but {shapes}")
        return len(next(iter(tensors.values())))

    def batch(self, samples: int, first: int = 0) -> dict[str, Tensor]:
        """A batch of any size. A sample that is used again has its floats rotated."""

        def sample(tensor: Tensor, index: int) -> Tensor:
            turns, own = divmod(index, self.samples)
            long_axes = [axis for axis, size in enumerate(tensor.shape[1:]) if size > 1]
            rotates = tensor.is_floating_point() and long_axes
            return tensor[own].roll(turns, long_axes[-1]) if rotates else tensor[own]

        chosen = range(first, first + samples)
        return {
            name: torch.stack([sample(x, i) for i in chosen]) for name, x in self.inputs.items()
        }

    def call(self, inputs: Mapping[str, Tensor]) -> dict[str, Tensor]:
        arguments = list({**self.arguments, **inputs}.items())
        by_position = [value for _, value in arguments[: self.positional]]
        return loss_and_output(self.module(*by_position, **dict(arguments[self.positional :])))

    @contextlib.contextmanager
    def keeping_buffers(self) -> Iterator[None]:
        """Undoes what forwards do to the buffers, in place or by assignment."""
        kept = [
            (module, name, buffer, buffer.detach().clone())
            for module in self.module.modules()
            for name, buffer in module._buffers.items()
            if buffer is not None
        ]
        try:
            yield
        finally:
            for module, name, buffer, value in kept:
                buffer.data = value
                # One that is not saved may be a cache that has grown, and is left so.
                if name not in module._non_persistent_buffers_set:
                    module._buffers[name] = buffer
