"""The buffers that each rank keeps for itself, and which of them the training reads."""

from __future__ import annotations

import contextlib
import sys
from typing import Any

import torch
from torch.overrides import TorchFunctionMode
from torch.utils.weak import WeakIdKeyDictionary

from .. import normalization, watched
from ..forwards import is_ordinary_call, tensors
from ..listener import Listener
from ..run import Run
from ..values import digest

# The forwards of this pass are followed operation by operation.
TRACED_PASS = 1


class Buffers(Listener):
    def __init__(self, run: Run) -> None:
        super().__init__(run)
        self.trace: Trace | None = None
        self.inspected_at = 0
        self.read: set[tuple[str, str]] = set()

    def before_forward(self, module: Any, inputs: Any) -> None:
        run = self.run
        if run.journal.ranks == 1 or not run.is_inspected() or not torch.is_grad_enabled():
            return
        buffers = self._buffers()
        if self.inspected_at != run.passes:
            self.inspected_at = run.passes
            listed = [
                {
                    "tensor": {"part": "buffers", "object": name, "key": key},
                    "digest": digest([value], 16384),
                    "is_read": (name, key) in self.read,
                }
                for (name, key), value in buffers.items()
            ]
            if listed:
                run.journal.write("sign", kind="buffers", before=run.passes, buffers=listed)
        if buffers and run.passes == TRACED_PASS and _can_trace(module):
            self.trace = Trace(buffers, self.read)
            self.trace.__enter__()

    def after_forward(self, module: Any, outputs: Any) -> None:
        trace, self.trace = self.trace, None
        if trace:
            trace.__exit__(None, None, None)
            self.read |= trace.origins_of(outputs)

    def _buffers(self) -> dict[tuple[str, str], Any]:
        return {
            (entry.name, key): value
            for entry, model in self.run.discovery.of("model")
            if "broadcast" not in entry.traits
            for key, value in watched.buffers(model)[0].items()
            if not normalization.STATISTIC.match(key.rpartition(".")[2])
        }


def _can_trace(module: Any) -> bool:
    """Under a mode, compiled code and attention's fast path would compute in another way."""
    counters = getattr(sys.modules.get("torch._dynamo.utils"), "counters", {})
    has_fast_path = any(
        isinstance(part, torch.nn.MultiheadAttention) and not part.training
        for part in module.modules()
    )
    return is_ordinary_call(module) and not has_fast_path and not counters.get("frames")


class Trace(TorchFunctionMode):  # type: ignore[misc, unused-ignore]
    """Follows the buffers' values through a forward. They are read once they enter the graph."""

    def __init__(self, buffers: dict[tuple[str, str], Any], read: set[tuple[str, str]]) -> None:
        super().__init__()
        self.read = read
        self.origins = WeakIdKeyDictionary()
        for key, value in buffers.items():
            self.origins[value] = {key}

    def origins_of(self, values: Any) -> set[tuple[str, str]]:
        return {key for value in tensors(values) for key in self.origins.get(value, ())}

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        with contextlib.suppress(Exception):
            self._follow(getattr(func, "__name__", ""), args, kwargs, result)
        return result

    def _follow(self, name: str, args: Any, kwargs: Any, result: Any) -> None:
        if name.endswith("_like") or name.startswith("new_"):
            return
        if name in ("broadcast", "all_reduce", "zero_", "fill_"):
            self.origins.pop(args[0], None)
            return
        # These take values from one argument alone.
        only = {"copy_": 1, "to": 0, "type_as": 0, "view_as": 0, "expand_as": 0}.get(name)
        origins = self.origins_of((args, kwargs) if only is None else args[only])
        for value in tensors(args[0] if name == "__setitem__" else result):
            self.origins[value] = set() if value.requires_grad else origins
            if value.requires_grad:
                self.read |= origins
