"""The whole state of the watched objects, read in one run and written in another."""

from __future__ import annotations

import random
from typing import Any

import torch

from . import watched
from .discovery import Discovery
from .snapshot import HOLDING_PARAMETERS
from .values import dense, leaves
from .watched import Watched

_KINDS = (*HOLDING_PARAMETERS, "optimizer", "scheduler", "scaler", "generator")


def memory(discovery: Discovery) -> set[int]:
    """The addresses of their tensors."""
    values: list[Any] = []
    for _, thing in discovery.of(*HOLDING_PARAMETERS):
        values += watched.parameters(thing).values()
        values += thing.buffers() if isinstance(thing, torch.nn.Module) else ()
    for _, optimizer in discovery.of("optimizer"):
        values += (value for _, value in leaves(list(optimizer.state.values())))
    return {dense(value).data_ptr() for value in values if isinstance(value, torch.Tensor)}


def read(discovery: Discovery) -> list[tuple[str, str, str, Any]]:
    optimizers = [optimizer for _, optimizer in discovery.of("optimizer")]
    return [
        (entry.name, entry.kind, entry.type, _read(entry, thing, optimizers))
        for entry, thing in discovery.of(*_KINDS)
    ]


def write(discovery: Discovery, states: list[tuple[str, str, str, Any]], generators: bool) -> None:
    """An object that has another name in this run is found by its kind and class."""
    optimizers = [optimizer for _, optimizer in discovery.of("optimizer")]
    objects = {entry.name: (entry, thing) for entry, thing in discovery.of(*_KINDS)}
    names = {name for name, *_ in states}
    renamed = [pair for name, pair in objects.items() if name not in names]
    for name, kind, type_name, state in states:
        candidates = [objects[name]] if name in objects else renamed
        for index, (entry, thing) in enumerate(candidates):
            if (entry.kind, entry.type) == (kind, type_name):
                if generators or kind != "generator":
                    _write(entry, thing, state, optimizers)
                del candidates[index]
                break


def _read(entry: Watched, thing: Any, optimizers: list[Any]) -> Any:
    if entry.kind == "generator":
        return generator_state(thing)
    if entry.kind == "optimizer":
        return [{k: v for k, v in group.items() if k != "params"} for group in thing.param_groups]
    if entry.kind in ("scheduler", "scaler"):
        return {key: value for key, value in thing.state_dict().items() if not callable(value)}
    # An optimizer's state goes with its parameter, since their order may differ between runs.
    parameters = {
        key: (value, value.grad, [one.state.get(value) for one in optimizers])
        for key, value in watched.parameters(thing).items()
    }
    parts = thing.modules() if isinstance(thing, torch.nn.Module) else ()
    return parameters, [(part.training, dict(part._buffers)) for part in parts]


def _write(entry: Watched, thing: Any, state: Any, optimizers: list[Any]) -> None:
    if entry.kind == "generator":
        set_generator_state(thing, state)
    elif entry.kind == "optimizer":
        for group, values in zip(thing.param_groups, state):
            group.update(values)
    elif entry.kind in ("scheduler", "scaler"):
        thing.load_state_dict({**thing.state_dict(), **state})
    else:
        parameters, part_states = state
        for key, parameter in watched.parameters(thing).items():
            if key in parameters:
                value, gradient, states = parameters[key]
                _write_parameter(parameter, value, gradient, states, optimizers)
        parts = thing.modules() if isinstance(thing, torch.nn.Module) else ()
        for part, (training, buffers) in zip(parts, part_states):
            part.training = training
            part._buffers.update({k: _into(part._buffers.get(k), v) for k, v in buffers.items()})


def _write_parameter(
    parameter: Any, value: Any, gradient: Any, states: list[Any], optimizers: list[Any]
) -> None:
    if _into(parameter, value) is value and not torch.nn.parameter.is_lazy(parameter):
        parameter.data = value
    parameter.grad = _into(parameter.grad, gradient, like=parameter)
    for optimizer, state in zip(optimizers, states):
        if state is not None:
            old = optimizer.state.get(parameter, {})
            optimizer.state[parameter] = {
                key: _into(old.get(key), new, like=parameter) for key, new in state.items()
            }


def _into(old: Any, new: Any, like: Any = None) -> Any:
    """`old` with the elements of `new` if they fit, or else `new`, sharded as `like` is."""
    if not isinstance(new, torch.Tensor):
        return new
    if old is None and hasattr(like, "_local_tensor") and dense(like).shape == new.shape:
        old = torch.empty_like(like, dtype=new.dtype)
    if isinstance(old, torch.Tensor):
        own = dense(old)
        if (own.shape, own.dtype, own.device) == (new.shape, new.dtype, new.device):
            if old.layout == torch.strided:
                # Through `.data`, autograd does not count it as a change.
                own.data.copy_(new)
                return old
            return new.to_sparse(old.sparse_dim())
    return new


def generator_state(generator: Any) -> Any:
    if isinstance(generator, random.Random):
        return generator.getstate()
    if hasattr(generator, "bit_generator"):
        return generator.bit_generator.state
    return generator.get_state()


def set_generator_state(generator: Any, state: Any) -> None:
    if isinstance(generator, random.Random):
        generator.setstate(state)
    elif hasattr(generator, "bit_generator"):
        generator.bit_generator.state = state
    else:
        generator.set_state(state)
