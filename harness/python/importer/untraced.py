"""Finds what `torch.export` would lose without a word, by running the module as it is."""

from __future__ import annotations

import contextlib
import inspect
import pickle
import random
import sys
from typing import Any, Iterator

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from .refusal import Refusal, from_error, summary
from .subject import Subject, tensors_of

# These pass the gradient on unchanged.
TRUE_GRADIENTS = ("torch.utils.checkpoint", "torch.nn.modules._functions")


def refuse_untraced(subject: Subject) -> None:
    for name, module in subject.module.named_modules():
        if module._backward_hooks or module._backward_pre_hooks:
            raise Refusal("it has a backward hook, which a graph cannot hold", module=name)
    for name, parameter in subject.module.named_parameters():
        if parameter._backward_hooks or parameter._post_accumulate_grad_hooks:
            raise Refusal(f"`{name}` has a hook on its gradient, which a graph cannot hold")
    for training in (True, False):
        subject.module.train(training)
        # The first call may fill caches.
        advice = "If only the first call does, call the module once before you return it"
        with fixed_parameters(subject.module, "forward", advice):
            first = watched_call(subject)
        before, generators = python_state(subject.module), generator_states()
        second = watched_call(subject)
        if generator_states() != generators:
            raise Refusal("it draws from Python's or NumPy's generator. Use PyTorch's")
        for (name, key), value in python_state(subject.module).items():
            if before.get((name, key)) != value:
                reason = f"its attribute `{key}` changes with each call. Make it a buffer"
                raise Refusal(reason, module=name)
        # The check would take such a difference for the module's rounding.
        for key, value in first.items():
            if key not in second or not value.nan_to_num().equal(second[key].nan_to_num()):
                raise Refusal(
                    f"two calls with the same batch, buffers and seed give a different {key}, "
                    "so it keeps some state outside its `state_dict()`"
                )


@contextlib.contextmanager
def fixed_parameters(root: nn.Module, by: str, advice: str) -> Iterator[None]:
    """Refuses a change to a parameter that is made outside the traced call."""
    named = root.named_parameters()
    before = {name: x.detach().clone() for name, x in named if not nn.parameter.is_lazy(x)}
    yield
    for name, x in root.named_parameters():
        if name in before and not x.nan_to_num().equal(before[name].nan_to_num()):
            reason = f"its {by} changes `{name}`, which is a parameter. {advice}"
            raise Refusal(reason, module=name.rpartition(".")[0])


def python_state(root: nn.Module) -> dict[tuple[str, str], str]:
    return {
        (name, key): repr(value)
        for name, module in root.named_modules()
        for key, value in vars(module).items()
        if isinstance(value, (bool, int))
    }


def generator_states() -> bytes:
    numpy = sys.modules.get("numpy")
    return pickle.dumps((random.getstate(), numpy and numpy.random.get_state()))


class NoHooks(TorchFunctionMode):
    def __torch_function__(self, function: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        if function is Tensor.register_hook:
            raise Refusal("a graph cannot hold a hook on a gradient", "register_hook")
        return function(*args, **(kwargs or {}))


def has_hook(step: Any) -> bool:
    """A step of the backward shows its hooks only to one who adds another."""
    with step.register_prehook(print) as before, step.register_hook(print) as after:
        return any(len(handle.hooks_dict_ref()) > 1 for handle in (before, after))


def watched_call(subject: Subject) -> dict[str, Tensor]:
    torch.manual_seed(0)
    try:
        with subject.keeping_buffers(), NoHooks(), owners(subject.module) as owner_of:
            results = subject.call(subject.batch(3))
    except Refusal as refusal:
        raise from_error(refusal.reason, refusal, subject.module) from None
    except Exception as error:
        mode = "training" if subject.module.training else "evaluation"
        reason = f"it fails in {mode} on a batch of 3 samples, with {summary(error)}"
        raise from_error(reason, error, subject.module) from error
    if not results:
        raise Refusal("its `forward` returns no tensor")
    for step, name in owner_of.items():
        if has_hook(step):
            raise Refusal("a graph cannot hold a hook on a gradient", step.name(), name)
        function = getattr(step, "_forward_cls", None)
        if function is not None and function.__module__ not in TRUE_GRADIENTS:
            code = getattr(inspect.unwrap(function.backward), "__code__", None)
            line = code and f"{code.co_filename}:{code.co_firstlineno}"
            reason = "it has a backward of its own, which a graph cannot hold"
            raise Refusal(reason, function.__qualname__, name, line)
    return {key: value.detach() for key, value in results.items()}


@contextlib.contextmanager
def owners(root: nn.Module) -> Iterator[dict[Any, str]]:
    """Gathers the steps of the backward pass, each with the module whose forward made it."""
    names = {id(module): name for name, module in root.named_modules()}
    owner_of: dict[Any, str] = {}
    running = [""]

    def claim(values: Any) -> None:
        pending = [tensor.grad_fn for tensor in tensors_of(values)]
        while pending:
            step = pending.pop()
            if step is not None and step not in owner_of:
                owner_of[step] = running[-1]
                pending.extend(earlier for earlier, _ in step.next_functions)

    def enter(module: nn.Module, args: Any) -> None:
        claim(args)
        running.append(names.get(id(module), running[-1]))

    def leave(_: nn.Module, __: Any, result: Any) -> None:
        claim(result)
        running.pop()

    hooks = torch.nn.modules.module
    with hooks.register_module_forward_pre_hook(enter), hooks.register_module_forward_hook(leave):
        yield owner_of
