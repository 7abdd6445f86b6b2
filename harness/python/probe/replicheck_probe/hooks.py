"""The places in PyTorch from which the recorder is called."""

from __future__ import annotations

import atexit
import contextlib
import functools
import os
import random
import re
import threading
from types import CodeType
from typing import Any, Callable

import torch
from torch.optim.optimizer import (
    register_optimizer_step_post_hook,
    register_optimizer_step_pre_hook,
)
from torch.utils.data._utils.fetch import _MapDatasetFetcher
from torch.utils.data.dataloader import _BaseDataLoaderIter

from . import reads, savers, workers
from .imports import when_imported
from .listener import Listener
from .recorder import Recorder
from .watched import SCALER

Function = Callable[..., Any]

# Dynamo folds this to a constant, so that it traces none of the probe.
is_compiling: Callable[[], bool] = getattr(
    getattr(torch, "compiler", None),
    "is_compiling",
    getattr(torch._utils, "is_compiling", lambda: False),
)


def is_capturing() -> bool:
    """A CUDA graph would replay the probe's kernels, and a read would abort the capture."""
    return bool(torch.cuda.is_initialized() and torch.cuda.is_current_stream_capturing())


# The methods of a process group. Each release of PyTorch has some of them.
_SUMS = ("allreduce", "reduce")
_OTHER_COLLECTIVES = re.compile(r"_?(all_?gather|all_?to_?all|gather|reduce_scatter|send|recv)")


class _Nesting(threading.local):
    in_module = False


class Hooks:
    def __init__(self, folder: str) -> None:
        self.folder = folder
        self.wrappers: list[CodeType] = []
        self.notify: Function = self._notify
        self.reset()

    def reset(self) -> None:
        """A forked process is a new rank or a loader's worker: neither continues this recording."""
        reads.forget()
        self.recorder = Recorder(self.folder)
        self.nesting = _Nesting()
        self.in_backward = False

    def _notify(self, event: Function, *facts: Any) -> None:
        if torch.utils.data.get_worker_info() is None and not is_capturing():
            self.recorder.notify(event, *facts)

    def finish(self) -> None:
        self.recorder.notify(Listener.before_exit)
        with contextlib.suppress(OSError):
            self.recorder.run.journal.flush()

    def wrap(self, owner: Any, name: str, make: Callable[[Function], Function]) -> None:
        original = getattr(owner, name)
        wrapper = make(original)
        self.wrappers.append(wrapper.__code__)
        setattr(owner, name, functools.wraps(original)(wrapper))

    def after(self, owner: Any, name: str, event: Function, *more: Any) -> None:
        """Calls the listeners' `event` with the first argument and the result of each call."""

        def make(original: Function) -> Function:
            def wrapper(*args: Any, **kwargs: Any) -> Any:
                result = original(*args, **kwargs)
                if not is_compiling():
                    self.notify(event, args[0] if args else None, result, *more)
                return result

            return wrapper

        self.wrap(owner, name, make)

    def around_collective(self, original: Function) -> Function:
        is_sum = original.__name__ in _SUMS

        def collective(group: Any, /, *args: Any, **kwargs: Any) -> Any:
            if not is_compiling():
                self.notify(Listener.before_collective, args, is_sum)
            return original(group, *args, **kwargs)

        return collective

    def around_module(self, original: Function) -> Function:
        def call(module: Any, /, *args: Any, **kwargs: Any) -> Any:
            if is_compiling() or self.nesting.in_module or self.in_backward:
                return original(module, *args, **kwargs)
            if not torch.jit.is_tracing():
                self.notify(Listener.before_forward, module, (args, kwargs))
            self.nesting.in_module = True
            outputs = None
            try:
                outputs = original(module, *args, **kwargs)
                return outputs
            finally:
                self.nesting.in_module = False
                if not torch.jit.is_tracing():
                    self.notify(Listener.after_forward, module, outputs)

        return call

    def around_backward(self, original: Function) -> Function:
        def backward(tensors: Any, *args: Any, **kwargs: Any) -> Any:
            # Activation checkpointing runs a backward inside the backward.
            if is_compiling() or self.in_backward:
                return original(tensors, *args, **kwargs)
            self.notify(Listener.before_backward, tensors)
            self.in_backward = True
            try:
                original(tensors, *args, **kwargs)
            finally:
                self.in_backward = False
            self.notify(Listener.after_backward)
            return None

        return backward

    def around_state_dict(self, original: Function) -> Function:
        def state_dict(module: Any, /, *args: Any, **kwargs: Any) -> Any:
            result = original(module, *args, **kwargs)
            if not is_compiling() and not args and kwargs.get("destination") is None:
                self.notify(Listener.after_state_dict, module, result)
            return result

        return state_dict

    def around_load(self, original: Function) -> Function:
        def load_state_dict(module: Any, /, *args: Any, **kwargs: Any) -> Any:
            if not is_compiling():
                self.notify(Listener.before_load, module)
            return original(module, *args, **kwargs)

        return load_state_dict

    def around_fetch(self, original: Function) -> Function:
        def fetch(iterator: Any) -> Any:
            try:
                batch = original(iterator)
            except StopIteration:
                self.notify(Listener.after_loader_end, iterator)
                raise
            self.notify(Listener.after_fetch, iterator, batch)
            return batch

        return fetch

    def optimizer_hook(self, event: Function) -> Function:
        def hook(optimizer: Any, args: Any, kwargs: Any) -> None:
            if not is_compiling():
                self.notify(event, optimizer)

        self.wrappers.append(hook.__code__)
        return hook

    def update_hook(self) -> Function:
        def hook(optimizer: Any, args: Any, kwargs: Any) -> Any:
            if is_compiling():
                return None
            original = kwargs.get("closure", args[1] if len(args) > 1 else None)
            if not callable(original):
                return self.notify(Listener.before_update, optimizer)

            def closure(*args: Any, **kwargs: Any) -> Any:
                loss = original(*args, **kwargs)
                self.notify(Listener.before_update, optimizer)
                return loss

            if "closure" in kwargs:
                return args, {**kwargs, "closure": closure}
            return (args[0], closure, *args[2:]), kwargs

        self.wrappers.append(hook.__code__)
        return hook

    def hide_from(self, dynamo: Any) -> None:
        """Dynamo must skip the wrappers as it skips PyTorch's own, and compile the rest."""
        for code in self.wrappers:
            dynamo.eval_frame.skip_code(code)
        self.notify = dynamo.disable(self._notify)


def install(folder: str) -> Hooks:
    hooks = Hooks(folder)
    hooks.wrap(torch.nn.Module, "__call__", hooks.around_module)
    hooks.wrap(torch.autograd, "backward", hooks.around_backward)
    hooks.after(torch.autograd, "grad", Listener.after_autograd_grad)
    hooks.after(torch.nn.Module, "load_state_dict", Listener.after_load)
    hooks.after(torch.optim.Optimizer, "load_state_dict", Listener.after_load)
    hooks.after(SCALER, "update", Listener.after_scaler_update)
    # Its `update` does not call that of its base class.
    when_imported(
        "torch.distributed.fsdp.sharded_grad_scaler",
        lambda fsdp: hooks.after(fsdp.ShardedGradScaler, "update", Listener.after_scaler_update),
    )
    hooks.after(_BaseDataLoaderIter, "__init__", Listener.after_loader_init)
    hooks.after(_BaseDataLoaderIter, "_reset", Listener.after_loader_reset)
    hooks.after(_BaseDataLoaderIter, "_next_index", Listener.after_sampling)
    hooks.wrap(_BaseDataLoaderIter, "__next__", hooks.around_fetch)
    hooks.wrap(_MapDatasetFetcher, "fetch", functools.partial(workers.around_fetch, folder))
    hooks.after(random, "setstate", Listener.after_set_state, "python")
    hooks.after(torch, "set_rng_state", Listener.after_set_state, "torch")
    hooks.after(random, "seed", Listener.after_seed, "python")
    hooks.after(torch, "manual_seed", Listener.after_seed, "torch")
    when_imported(
        "numpy.random", lambda module: hooks.after(module, "seed", Listener.after_seed, "numpy")
    )
    hooks.after(torch.nn.Module, "_apply", Listener.after_cast)
    if torch.distributed.is_available():
        for name in dir(torch.distributed.ProcessGroup):
            if name in _SUMS or _OTHER_COLLECTIVES.match(name):
                hooks.wrap(torch.distributed.ProcessGroup, name, hooks.around_collective)
    when_imported(
        "numpy.random",
        lambda module: hooks.after(module, "set_state", Listener.after_set_state, "numpy"),
    )
    hooks.wrap(torch.nn.Module, "state_dict", hooks.around_state_dict)
    savers.watch(hooks.wrap, lambda save: hooks.notify(Listener.before_save, save))
    register_optimizer_step_pre_hook(hooks.optimizer_hook(Listener.before_step))
    if hooks.recorder.run.plan.lockstep:
        register_optimizer_step_pre_hook(hooks.update_hook())
        hooks.wrap(torch.nn.Module, "load_state_dict", hooks.around_load)
    register_optimizer_step_post_hook(hooks.optimizer_hook(Listener.after_step))
    when_imported("torch._dynamo", hooks.hide_from)
    atexit.register(hooks.finish)
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=hooks.reset)
    return hooks
