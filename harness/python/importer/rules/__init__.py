"""How each of PyTorch's operators is written with the graph's operations.

A rule has the arguments of its operator, with a `Value` for each tensor. An operator with no rule
is replaced by PyTorch's own decomposition, and an in-place operator uses the rule of the plain one.
"""

from . import (
    activations,
    arithmetic,
    convolution,
    draws,
    indexing,
    losses,
    normalization,
    pooling,
    products,
    recurrent,
    reductions,
    views,
)
from .table import Call, Context, Draw, find_rule

__all__ = [
    "Call",
    "Context",
    "Draw",
    "activations",
    "arithmetic",
    "convolution",
    "draws",
    "find_rule",
    "indexing",
    "losses",
    "normalization",
    "pooling",
    "products",
    "recurrent",
    "reductions",
    "views",
]
