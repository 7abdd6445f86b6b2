"""How the module runs for the check: with known random draws, and in float64."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor
from torch.utils import _pytree as pytree
from torch.utils._python_dispatch import TorchDispatchMode

from .refusal import Refusal
from .rules.draws import by_name, formula

# Uniform draws lie in the middle of so many steps, so that none is within rounding of a threshold.
STEPS = 2**16
CONTAINERS = ("empty", "zeros", "ones", "full")


class KnownDraws(TorchDispatchMode):
    """Computes each random operator from a draw that it keeps, the same in every precision."""

    def __init__(self) -> None:
        super().__init__()
        self.draws: list[tuple[str, Tensor]] = []
        self.seed = torch.initial_seed()

    def __torch_dispatch__(self, op: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs, known = kwargs or {}, formula(op)
        if known is None:
            return op(*args, **kwargs)
        if torch.initial_seed() != self.seed:
            reason = "it draws with a seed of its own. Keep fixed numbers in a buffer"
            raise Refusal(reason, str(op.overloadpacket))
        with torch.random.fork_rng(devices=[]):
            result = op(*args, **kwargs)
        kind, compute = known
        if kind == "normal":
            draw = torch.randn(result.shape, dtype=torch.float32)
        else:
            draw = (torch.randint(STEPS, result.shape).float() + 0.5) / STEPS
        self.draws.append((kind, draw))
        return result.copy_(compute(draw.double(), by_name(op, args, kwargs)))


class Float64(TorchDispatchMode):
    """Keeps in float64 all that comes from float64, whatever `.float()` the module calls.

    Constants stay in float32, as they are in the graph: rounding may decide an index.
    """

    def __torch_dispatch__(self, op: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        types = {x.dtype for x in pytree.tree_leaves((args, kwargs)) if isinstance(x, Tensor)}
        if torch.float64 in types:
            # A tensor that is written in place keeps its type.
            is_narrow = op._schema.is_mutable and getattr(args[0], "dtype", None) == torch.float32
            pair = [torch.float32, torch.float64][:: -1 if is_narrow else 1]
            args, kwargs = pytree.tree_map(lambda x: converted(x, *pair), (args, kwargs))
        result = op(*args, **kwargs)
        is_container = op.overloadpacket.__name__ in CONTAINERS
        return converted(result, torch.float32, torch.float64) if is_container else result


def converted(x: Any, old: torch.dtype, new: torch.dtype) -> Any:
    if isinstance(x, Tensor):
        return x.to(new) if x.dtype == old else x
    return new if x is old else x
