"""Walks an exported graph, and turns each of PyTorch's operators into the graph file's."""

from __future__ import annotations

import contextlib
import dataclasses
import operator
from typing import Any, Iterator, Sequence

import torch
from torch import Tensor
from torch._decomp import decomposition_table
from torch._dispatch.python import enable_python_dispatcher
from torch.utils import _pytree as pytree
from torch.utils._python_dispatch import TorchDispatchMode, _disable_current_modes

from .batch_axis import one_sample, plain
from .folding import Folded, fold
from .memory import Content, Memory
from .nodes import Node, add_after_operands
from .refusal import MIXES_SAMPLES, Refusal, summary
from .rules import Call, Context, find_rule
from .value import Value, full

# The argument of which these read only the shape and the type.
SHAPE_ONLY = {
    **dict.fromkeys(["empty_like", "zeros_like", "ones_like", "full_like"], 0),
    **dict.fromkeys(["new_empty", "new_zeros", "new_ones", "new_full", "zero_", "fill_"], 0),
    **dict.fromkeys(["type_as", "expand_as", "view_as", "reshape_as"], 1),
}
NARROW_TYPES = (torch.float16, torch.bfloat16)


class Lowering:
    def __init__(self, context: Context) -> None:
        self.context, self.memory = context, Memory()
        self.gradients_on = True
        # Every node so far with its module, each after its operands.
        self.modules: dict[Node, str] = {}
        self.source: Any = None

    def run(self, traced: Any, arguments: Sequence[Any]) -> Any:
        """Lowers a graph whose placeholders are `arguments`, and gives its outputs' tensors."""
        fakes = dict(zip(traced.graph.find_nodes(op="placeholder"), arguments))
        for node in traced.graph.nodes:
            args, kwargs = torch.fx.map_arg((node.args, node.kwargs), fakes.__getitem__)
            if node.op == "output":
                return args[0]
            if node.op == "get_attr":
                fakes[node] = operator.attrgetter(node.target)(traced)
            elif node.op == "call_function":
                self.source = node
                fakes[node] = self.step(node.target, args, kwargs, node.meta.get("val"))

    def step(self, op: Any, args: Any, kwargs: Any, result: Any) -> Any:
        name = getattr(op, "__name__", "")
        if op is operator.getitem:
            return args[0][args[1]]
        if name == "wrap_with_set_grad_enabled":
            with self.gradients(args[0]):
                return self.run(args[1], args[2:])
        if name == "wrap_with_autocast":
            return self.run(args[4], args[5:])
        if name == "_set_grad_enabled":
            self.gradients_on = args[0]
        elif tensors_in(result) or is_mutable(op):
            self.call(op, args, kwargs, result)
        return result

    @contextlib.contextmanager
    def gradients(self, on: bool) -> Iterator[None]:
        before, self.gradients_on = self.gradients_on, on
        yield
        self.gradients_on = before

    def call(self, op: Any, args: Any, kwargs: Any, result: Any) -> None:
        """Gives a content to each tensor of `result`, and to the arguments that are written."""
        targets = written_by(op, args, kwargs)
        try:
            contents = self.contents(op, args, kwargs, result)
        except Refusal as refusal:
            contents = [Content(refusal)] * max(len(tensors_in(result)), len(targets))
        for index, content in enumerate(contents):
            if isinstance(content.result, Refusal):
                self.locate(content.result)
            elif not self.gradients_on and content.result.node.has_gradient:
                contents[index] = self.without_gradient(content.result, targets)
            self.label(contents[index])
        for fake, content in zip(targets, contents):
            self.memory.write(fake, content)
        for fake, content in zip(tensors_in(result), contents):
            self.memory.bind(fake, content)

    def without_gradient(self, new: Value, targets: Sequence[Tensor]) -> Content:
        value = new.detach()
        old = self.memory.read(targets[0]).result if targets else None
        if isinstance(old, Value) and old.node.has_gradient:
            # Autograd does not see the write, so the gradient goes on to what was overwritten.
            value = value + (old - old.detach())
        return Content(dataclasses.replace(value, dtype=new.dtype))

    def contents(self, op: Any, args: Any, kwargs: Any, result: Any) -> list[Content]:
        if not isinstance(op, torch._ops.OpOverload):
            raise Refusal("it is not supported")
        if any(fake.dtype in NARROW_TYPES for fake in tensors_in(result)):
            raise Refusal("it computes in half precision. Use the scenario's `autocast` instead")
        operands = pytree.tree_map(self.operand, (list(args), dict(kwargs)))
        name = op.overloadpacket.__name__
        if name in SHAPE_ONLY:
            like = Folded.like(args[SHAPE_ONLY[name]])
            operands[0][SHAPE_ONLY[name]] = Content.of_constant(like)
        tensors = [x for x in pytree.tree_leaves(operands) if isinstance(x, Content)]
        is_random = torch.Tag.nondeterministic_seeded in op.tags
        if is_random or any(content.folded is None for content in tensors):
            return self.computed(op, args, kwargs, result, operands)
        folded = fold(op, *pytree.tree_map_only(Content, lambda x: x.folded, operands))
        constants = [Content.of_constant(x) for x in pytree.tree_leaves(folded)]
        # What comes from the samples' positions may look constant in small batches only.
        refusals = [x.result for x in tensors + constants if isinstance(x.result, Refusal)]
        if not refusals:
            return constants
        try:
            return self.computed(op, args, kwargs, result, operands)
        except Refusal:
            return [Content(refusals[0], constant.folded) for constant in constants]

    def operand(self, argument: Any) -> Any:
        if not isinstance(argument, Tensor):
            return plain(argument)
        if type(argument) is Tensor:  # A decomposition made it from Python numbers.
            return Content.of_constant(Folded.fixed(argument))
        return self.memory.read(argument)

    def computed(
        self, op: Any, args: Any, kwargs: Any, result: Any, operands: Any
    ) -> list[Content]:
        fakes, rule = tensors_in(result), find_rule(op)
        if rule is None:
            for content in pytree.tree_leaves(operands):
                if isinstance(content, Content):
                    content.value()
            parts = [self.memory.read(x) for x in tensors_in(self.decomposed(op, args, kwargs))]
            return [Content(part.value(), part.folded) for part in parts]

        def argument(content: Content) -> Any:
            is_index = rule.takes_positions and isinstance(content.result, Refusal)
            return content.folded if is_index and content.folded else content.value()

        def write(index: int, value: Value) -> None:
            self.memory.write(args[index], Content(fitted(value, args[index])))

        if fakes and all(0 in one_sample(fake.shape)[0] for fake in fakes):
            return [Content.of_constant(Folded.like(fake)) for fake in fakes]
        values, named = pytree.tree_map_only(Content, argument, operands)
        named.pop("out", None)
        call = [Call(op, result, self.context, write)] if rule.takes_call else []
        try:
            made = rule.function(*call, *values, **named)
        except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
            raise Refusal(f"this use of it is not supported ({summary(error)})") from error
        results = list(made) if isinstance(made, (list, tuple)) else [made]
        # A rule may leave out results that are seldom used, such as a norm's statistics.
        missing = [Content(Refusal("only its first result is supported"))] * len(fakes)
        return ([Content(fitted(*pair)) for pair in zip(results, fakes)] + missing)[: len(fakes)]

    def decomposed(self, op: Any, args: Any, kwargs: Any) -> Any:
        """Runs PyTorch's own definition of an operator, and lowers the operators in that."""
        composite = torch._C.DispatchKey.CompositeImplicitAutograd
        define = op.decompose if op.has_kernel_for_dispatch_key(composite) else None
        define = define or decomposition_table.get(op)
        if define is None:
            raise Refusal("it is not supported")
        # Below autograd, composite operators arrive whole, so that their rules are used.
        below_autograd = torch._C._AutoDispatchBelowAutograd()
        try:
            with below_autograd, enable_python_dispatcher(), self.context.fake_mode, Listener(self):
                return define(*args, **kwargs)
        except Exception as error:
            raise Refusal(f"it is not supported ({summary(error)})") from error

    def module(self) -> str:
        stack = self.source.meta.get("nn_module_stack") if self.source else None
        return self.context.module_name(list(stack.values())[-1][0]) if stack else ""

    def locate(self, refusal: Refusal) -> None:
        if refusal.operator is None and self.source is not None:
            refusal.operator = str(
                getattr(self.source.target, "overloadpacket", self.source.target)
            )
            refusal.module = self.module()
            refusal.line = self.source.meta.get("custom", {}).get("line")

    def label(self, content: Content) -> None:
        """Gives the current module to the nodes that are new."""
        if isinstance(content.result, Value):
            add_after_operands(content.result.node, self.modules, self.module())


class Listener(TorchDispatchMode):
    def __init__(self, lowering: Lowering) -> None:
        super().__init__()
        self.lowering = lowering

    def __torch_dispatch__(self, op: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = op(*args, **(kwargs or {}))
        if tensors_in(result):
            with _disable_current_modes():
                self.lowering.call(op, args, kwargs or {}, result)
        return result


def tensors_in(result: Any) -> list[Tensor]:
    parts = result if isinstance(result, (list, tuple)) else [result]
    return [part for part in parts if isinstance(part, Tensor)]


def is_mutable(op: Any) -> bool:
    return isinstance(op, torch._ops.OpOverload) and op._schema.is_mutable


def written_by(op: Any, args: Any, kwargs: Any) -> list[Tensor]:
    if not is_mutable(op) or torch.Tag.inplace_view in op.tags:
        return []
    declared = op._schema.arguments
    given = {**{x.name: value for x, value in zip(declared, args)}, **kwargs}
    written = (x.name for x in declared if x.alias_info and x.alias_info.is_write)
    return [fake for name in written for fake in tensors_in(given.get(name))]


def fitted(value: Value, fake: Tensor) -> Value:
    """Checks a rule's result against what PyTorch says of it, and gives it its type."""
    shape, place = one_sample(fake.shape)
    if 0 in shape:
        value = full(shape, 0)
    if value.shape != shape:
        raise Refusal(f"this use of it is not supported (it gave the shape {list(value.shape)})")
    if value.place is not None and (place is None or place.axis != value.place.axis):
        raise Refusal(MIXES_SAMPLES)
    return dataclasses.replace(value, place=value.place or place, dtype=fake.dtype)
