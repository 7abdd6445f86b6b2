"""What every layer reads and returns, in a few passes. Only a search for a source asks for it."""

from __future__ import annotations

import functools
import sys
from collections.abc import Iterable
from typing import Any, Callable

import torch

from .. import watched
from ..listener import Listener
from ..run import Run
from ..values import digest, leaves

# Words in the state of a Mersenne Twister. A new one has its position at their end.
TWISTER_WORDS = 624


class Layers(Listener):
    def __init__(self, run: Run) -> None:
        super().__init__(run)
        self.is_installed = False
        # The modules that are running, outermost first.
        self.running: list[Any] = []
        # The nodes of the autograd graph that have a hook.
        self.nodes: set[Any] = set()
        self.forward: list[tuple[Any, str, str]] = []
        self.backward: list[tuple[Any, str, str]] = []

    def is_active(self) -> bool:
        passes = self.run.plan.layers_at
        return self.run.passes in passes and torch.utils.data.get_worker_info() is None

    def before_forward(self, module: Any, inputs: Any) -> None:
        if self.is_active() and not self.is_installed:
            self.is_installed = True
            # A forward hook would miss the keyword arguments.
            owner: Any = torch.nn.Module
            owner._call_impl = self._around(owner._call_impl)

    def _around(self, original: Callable[..., Any]) -> Callable[..., Any]:
        compiler = getattr(torch, "compiler", None)
        is_compiling = getattr(compiler, "is_compiling", lambda: False)

        @functools.wraps(original)
        def call(module: Any, /, *args: Any, **kwargs: Any) -> Any:
            if is_compiling() or not self.is_active():
                return original(module, *args, **kwargs)
            inputs = self._pass_through((args, kwargs))
            self.running.append(module)
            try:
                result = original(module, *args, **kwargs)
                self.forward.append((module, inputs, self._pass_through(result)))
                return result
            finally:
                self.running.pop()

        return call

    def _pass_through(self, values: Any) -> str:
        """Their digest. The nodes that made them, and are new, belong to the running module."""
        try:
            tensors = _tensors(values)
            owner = self.running[-1] if self.running else None
            todo = [tensor.grad_fn for tensor in tensors]
            while todo:
                node = todo.pop()
                if node is not None and node not in self.nodes and node.next_functions:
                    self.nodes.add(node)
                    node.register_hook(functools.partial(self._after_node, owner, node.name()))
                    todo += [earlier for earlier, _ in node.next_functions]
            return digest(tensors, sys.maxsize)
        except Exception as error:
            self.run.journal.failure(error)
            return ""

    def _after_node(self, owner: Any, operation: str, gradients: Any, _: Any) -> None:
        try:
            self.backward.append((owner, operation, digest(_tensors(gradients), sys.maxsize)))
        except Exception as error:
            self.run.journal.failure(error)

    def before_backward(self, losses: Any) -> None:
        if self.run.passes == 0 and self.run.plan.layers_at:
            self.run.journal.write("generators_drawn", names=_drawn_generators())
        if self.is_active():
            self._pass_through(losses)

    def after_backward(self) -> None:
        forward, backward = self.forward, self.backward
        self.forward, self.backward, self.nodes = [], [], set()
        if not (forward or backward):
            return
        names = {
            id(part): f"{entry.name}.{path}".rstrip(".").replace("._orig_mod", "")
            for entry, model in self.run.discovery.of("model", "average")
            for path, part in model.named_modules()
        }

        def name(module: Any) -> str | None:
            return None if module is None else names.get(id(module), type(module).__name__)

        self.run.journal.write(
            "layers",
            forward=[{"layer": name(m), "inputs": a, "outputs": b} for m, a, b in forward],
            backward=[{"layer": name(m), "operation": a, "gradients": b} for m, a, b in backward],
        )


def _tensors(values: Iterable[Any]) -> list[Any]:
    return [value for _, value in leaves(values) if isinstance(value, torch.Tensor)]


def _drawn_generators() -> list[str]:
    """Of Python's and NumPy's global generators. Most scripts neither seed nor use one of them."""
    generators = watched.global_generators()
    positions = {"python": generators["python"].getstate()[1][-1]}
    if "numpy" in generators:
        positions["numpy"] = generators["numpy"].get_state(legacy=False)["state"].get("pos", 0)
    return [name for name, position in positions.items() if position < TWISTER_WORDS - 1]
