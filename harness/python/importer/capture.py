"""Traces one mode of the module with `torch.export`, for a batch of any size."""

from __future__ import annotations

import contextlib
import inspect
import traceback
from typing import Any, Callable, Iterator, NamedTuple

from torch import Tensor, nn
from torch.export import Dim, export
from torch.fx.experimental.proxy_tensor import get_proxy_mode
from torch.nn import functional as F
from torch.nn.modules.batchnorm import _BatchNorm
from torch.overrides import TorchFunctionMode

from .batch_axis import Size, evaluate, plain
from .questions import DEPENDS_ON_DATA, Answers, Asking
from .refusal import Refusal, current_line, from_error, is_users, summary
from .subject import Subject

# Sizes of 0 and 1 are special cases to the tracer, and the check uses other sizes than this.
SAMPLES = 3

ONE_SIZE = "by here it works for one size of batch only. Use `x.size(0)` for that size"


class Captured(NamedTuple):
    """The program's outputs are the `results`, and then one tensor for each of `conditions`."""

    program: Any
    results: list[str]
    # What to say for each of those tensors if it is no constant.
    conditions: list[Refusal]


class Wrapper(nn.Module):
    def __init__(self, module: nn.Module, run: Callable[[list[Tensor]], list[Tensor]]) -> None:
        super().__init__()
        self.module, self.run = module, run

    def forward(self, inputs: list[Tensor]) -> list[Tensor]:
        return self.run(inputs)


def inner_name(name: str) -> str:
    """A name in the wrapper, as the module has it."""
    return name.partition(".")[2]


class Lines(TorchFunctionMode):
    """Notes each node's line. The tracer's own stack has only the functions named `forward`."""

    def __init__(self, samples: Any) -> None:
        super().__init__()
        self.samples = samples

    def __torch_function__(self, function: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        result, tracing = function(*args, **(kwargs or {})), get_proxy_mode()
        for node in reversed(tracing.tracer.graph.nodes) if tracing else ():
            if node.op == "placeholder" or "line" in node.meta.get("custom", {}):
                break
            node.meta["custom"] = {**node.meta.get("custom", {}), "line": current_line()}
        if not isinstance(plain(self.samples), Size):
            name = getattr(function, "__name__", None)
            raise Refusal(ONE_SIZE, name)
        return result


class DataAsDetach(TorchFunctionMode):
    """The tracer loses sight of `x.data`, and follows `x.detach()`."""

    def __torch_function__(self, function: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        if function == Tensor.data.__get__:
            return args[0].detach()
        if function == Tensor.data.__set__:
            args[0].detach().copy_(args[1].detach())
            return None
        return function(*args, **(kwargs or {}))


class BagsAsRows(TorchFunctionMode):
    """`embedding_bag` turns rows of ids into offsets, which depend on a sample's position."""

    def __torch_function__(self, function: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        given = kwargs or {}
        if function is not F.embedding_bag or args[0].dim() != 2 or given["mode"] == "max":
            return function(*args, **given)
        ids, weight = args
        keys = ("padding_idx", "max_norm", "norm_type", "scale_grad_by_freq", "sparse")
        rows = F.embedding(ids, weight, **{key: given[key] for key in keys})
        padding, factors = given["padding_idx"], given["per_sample_weights"]
        counts = (ids != (-1 if padding is None else padding % weight.size(0))).to(rows.dtype)
        total = (rows * (counts if factors is None else counts * factors)[..., None]).sum(1)
        return total if given["mode"] == "sum" else total / counts.sum(1, True).clamp(min=1)


class LenCallers(TorchFunctionMode):
    """Finds the files that call `len` on a tensor. Python's own would fix the batch's size."""

    def __init__(self) -> None:
        super().__init__()
        self.scopes: dict[int, dict[str, Any]] = {}

    def __torch_function__(self, function: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        if function is Tensor.__len__:
            frames = (frame for frame, _ in traceback.walk_stack(inspect.currentframe()))
            scope = next((x.f_globals for x in frames if is_users(x.f_code.co_filename)), {})
            if "len" not in scope:
                self.scopes[id(scope)] = scope
        return function(*args, **(kwargs or {}))

    @contextlib.contextmanager
    def with_symbolic_len(self) -> Iterator[None]:
        for scope in self.scopes.values():
            scope["len"] = lambda x: x.size(0) if isinstance(x, Tensor) else len(x)
        try:
            yield
        finally:
            for scope in self.scopes.values():
                del scope["len"]


@contextlib.contextmanager
def assignments_in_place(root: nn.Module) -> Iterator[None]:
    """Turns `self.buffer = x` into a write to the buffer, which the exported graph shows."""
    slots = [(m._buffers, name, x) for m in root.modules() for name, x in m._buffers.items()]
    yield
    for buffers, name, old in slots:
        new = buffers.get(name)
        if new is not old and new is not None and old is not None:
            buffers[name] = old.copy_(new.detach())


def cumulative_norms(root: nn.Module) -> dict[str, nn.Module]:
    norms = ((name, x) for name, x in root.named_modules() if isinstance(x, _BatchNorm))
    return {name: norm for name, norm in norms if norm.momentum is None}


@contextlib.contextmanager
def with_momentum(root: nn.Module) -> Iterator[None]:
    """`momentum=None` turns the counter into a Python number, which cannot be traced."""
    norms = cumulative_norms(root).values()
    for norm in norms:
        norm.momentum = 0.5
    try:
        yield
    finally:
        for norm in norms:
            norm.momentum = None


def capture(subject: Subject, training: bool) -> Captured:
    root, batch = subject.module.train(training), subject.batch(SAMPLES)
    answers: Answers = {}
    names: list[str] = []
    asking = Asking(root, answers, traced=True)

    def traced(inputs: list[Tensor]) -> list[Tensor]:
        lines = Lines(inputs[0].size(0))
        with lines, asking, DataAsDetach(), assignments_in_place(root), BagsAsRows():
            results = subject.call(dict(zip(batch, inputs)))
        names.extend(results)
        return [*results.values(), *(question.tensor for question in asking.questions)]

    sizes = [[{0: Dim.DYNAMIC} for _ in batch]]
    try:
        with subject.keeping_buffers(), with_momentum(root):
            with LenCallers() as callers, Asking(root, answers, traced=False):
                subject.call(subject.batch(SAMPLES))
            with callers.with_symbolic_len():
                wrapper, inputs = Wrapper(root, traced), list(batch.values())
                program = export(wrapper, (inputs,), dynamic_shapes=sizes, strict=False)
    except Exception as error:
        raise from_error(explanation(error), error, root) from error
    return Captured(program, names, [question.refusal for question in asking.questions])


def explanation(error: Exception) -> str:
    if isinstance(error, Refusal):
        return error.reason
    kind = type(error).__name__
    if kind in ("GuardOnDataDependentSymNode", "DataDependentOutputException"):
        return DEPENDS_ON_DATA
    if "specialized" in str(error) or "Constraints violated" in str(error):
        return ONE_SIZE
    return f"`torch.export` cannot trace it: {summary(error)}"


def refuse_size_conditions(fake_mode: Any) -> None:
    """A branch on the batch's size leaves a guard behind, which holds for some sizes only."""
    for guard in fake_mode.shape_env.guards:
        frame, expression = guard.sloc.framework_loc, guard.expr
        if not is_users(getattr(frame, "filename", "<")):
            continue
        numbers = (abs(int(atom)) for atom in expression.atoms() if atom.is_Integer)
        sizes = {*range(2, 10), *(max(number + step, 2) for number in numbers for step in (0, 1))}
        if not all(evaluate(expression, samples) for samples in sizes):
            line = f"{frame.filename}:{frame.lineno}"
            raise Refusal("what it does depends on the size of the batch", line=line)
