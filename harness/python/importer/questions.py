"""Where the module turns a tensor into a Python value, as in `if mask.all():`.

The tracer cannot answer these. So it gets the answers of a real run, and an answer is accepted
only if it turns out to be a constant, or if it merely decides whether to raise an error.
"""

from __future__ import annotations

import ast
import collections
import functools
import inspect
import linecache
import traceback
from types import FrameType
from typing import Any, Dict, NamedTuple, Tuple

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from .refusal import Refusal, located

CONVERSIONS = (Tensor.__bool__, Tensor.__int__, Tensor.__index__, Tensor.__float__)
DEPENDS_ON_DATA = "what it does depends on the values in a tensor, as in `if x.sum() > 0`"

# By file, line, and how often that line has asked before.
Answers = Dict[Tuple[str, int, int], Any]


class Question(NamedTuple):
    tensor: Tensor
    # What to say if the tensor is no constant.
    refusal: Refusal


class Asking(TorchFunctionMode):
    """Notes the answers of a real run in `answers`, or if `traced`, gives them."""

    def __init__(self, root: torch.nn.Module, answers: Answers, traced: bool) -> None:
        super().__init__()
        self.root, self.answers, self.traced = root, answers, traced
        self.counts: dict[tuple[str, int], int] = collections.Counter()
        self.questions: list[Question] = []
        self.draw = None

    def __torch_function__(self, function: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        if function in CONVERSIONS:
            return self.answer(function, args[0])
        # Many transformers ask `torch.rand([]) < p` whether to skip a layer, even if `p` is 0.
        is_less = function in (Tensor.lt, Tensor.__lt__) and args[0] is self.draw
        if is_less and isinstance(args[1], (int, float)) and args[1] <= 0:
            return False
        result = function(*args, **(kwargs or {}))
        if function is torch.rand and not result.dim():
            self.draw = result
        return result

    def answer(self, function: Any, tensor: Tensor) -> Any:
        frames = list(traceback.walk_stack(inspect.currentframe()))
        caller = next(frame for frame, _ in frames if not is_plumbing(frame))
        if caller.f_code.co_name == "_detect_is_causal_mask":
            return False  # `nn.Transformer` asks only to choose a faster kernel.
        place = (caller.f_code.co_filename, caller.f_lineno)
        self.counts[place] += 1
        key = (*place, self.counts[place])
        if not self.traced:
            return self.answers.setdefault(key, function(tensor))
        refusal = located(Refusal(DEPENDS_ON_DATA), frames, self.root)
        if key not in self.answers:
            raise refusal
        if caller.f_lineno not in assertions(caller.f_code.co_filename):
            self.questions.append(Question(tensor.clone(), refusal))
        return self.answers[key]


def is_plumbing(frame: FrameType) -> bool:
    return frame.f_code.co_name in ("answer", "__torch_function__", "handle_torch_function")


@functools.lru_cache(maxsize=None)
def assertions(file: str) -> set[int]:
    """The lines that hold just the condition of an `assert`, or of an `if` that only raises."""
    lines: set[int] = set()
    for node in ast.walk(ast.parse("".join(linecache.getlines(file)))):
        if isinstance(node, ast.Assert) or (
            isinstance(node, ast.If) and isinstance(node.body[-1], ast.Raise)
        ):
            lines.update(range(node.test.lineno, (node.test.end_lineno or 0) + 1))
    return lines
