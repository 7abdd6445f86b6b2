"""From an exported program to one graph of the file."""

from __future__ import annotations

import hashlib
import math
from typing import Any, Iterable, NamedTuple

from torch import Tensor
from torch.export.graph_signature import InputKind

from . import state
from .batch_axis import Place, one_sample
from .capture import capture, cumulative_norms, inner_name, refuse_size_conditions
from .folding import Folded
from .lowering import Lowering
from .memory import Content
from .nodes import Level, Node, add_after_operands
from .refusal import Refusal
from .rules import Context, Draw
from .subject import Subject
from .tensor_files import memory_of
from .value import Value

STATISTICS = ("running_mean", "running_var", "counter")


class Lowered(NamedTuple):
    """One mode of the module. `modules` has the nodes in their order."""

    results: dict[str, Value | Refusal]
    updates: dict[str, Node]
    context: Context
    modules: dict[Node, str]


def lower(subject: Subject, tensors: list[dict[str, Any]], training: bool) -> Lowered:
    program, names, conditions = capture(subject, training)
    fakes = [node.meta["val"] for node in program.graph.find_nodes(op="placeholder")]
    entries = {name: x for x in tensors for name in (x["name"], *x.get("aliases", []))}
    lowering = Lowering(context(subject, entries, fakes[-1].fake_mode))
    refuse_size_conditions(fakes[-1].fake_mode)
    inputs, owned = iter(subject.inputs), state.owned(subject.module)
    leaves = {x["name"]: Node(x["role"], [], x["shape"], name=x["name"]) for x in tensors}
    held, parameters = [], state.ParameterMemory(subject.module)
    for spec, fake in zip(program.graph_signature.input_specs, fakes):
        name = inner_name(spec.target or "")
        if spec.kind == InputKind.USER_INPUT:
            shape, _ = one_sample(fake.shape)
            node = Node("input", [], shape[1:], name=next(inputs))
            content = Content(Value(node, shape, Place(0, 1), fake.dtype))
        elif name in entries:
            content = Content(
                Value(leaves[entries[name]["name"]], tuple(fake.shape), None, fake.dtype)
            )
        else:
            tensor = (
                program.constants[spec.target] if spec.target in program.constants else owned[name]
            )
            if not isinstance(tensor, Tensor):
                kind = type(tensor).__name__
                raise Refusal(f"it uses a `{kind}` of its own, which a graph cannot hold")
            parameters.refuse_sharing(name or spec.target, tensor)
            content = Content.of_constant(Folded.fixed(tensor))
        lowering.memory.bind(fake, content)
        if spec.kind != InputKind.USER_INPUT and "lifted_tensor" not in spec.target:
            held.append((entries[name]["name"] if name in entries else name, fake, content))

    outputs = lowering.run(program.graph_module, fakes)
    for refusal, fake in zip(conditions, outputs[len(names) :]):
        answer = lowering.memory.read(fake).result
        if not (isinstance(answer, Value) and answer.is_constant):
            raise refusal
    results = {name: lowering.memory.read(x).result for name, x in zip(names, outputs)}
    norms = lowering.context.updating
    of_norms = {node.settings.get(key) for node in norms for key in STATISTICS}
    updates = {}
    for name, fake, before in held:
        after = lowering.memory.read(fake)
        if after is not before and name not in of_norms:
            updates[name] = update(name, after.value(), entries.get(name), training)
    return Lowered(results, updates, lowering.context, lowering.modules)


def context(subject: Subject, entries: dict[str, Any], fake_mode: Any) -> Context:
    def tensor(module: str, key: str) -> str:
        name: str = entries.get(f"{module}.{key}".lstrip("."), {}).get("name", "")
        return name

    counters = {
        tensor(name, "running_mean"): tensor(name, "num_batches_tracked")
        for name, module in subject.module.named_modules()
        if tensor(name, "num_batches_tracked") and getattr(module, "track_running_stats", False)
    }
    cumulative = {tensor(name, "running_mean") for name in cumulative_norms(subject.module)}
    return Context(fake_mode, inner_name, counters, cumulative)


def update(name: str, value: Value, entry: dict[str, Any] | None, training: bool) -> Node:
    module = name.rpartition(".")[0]
    if entry is None or entry["role"] != "buffer":
        kind = "not in the `state_dict()`" if entry is None else "a parameter"
        raise Refusal(f"its forward changes `{name}`, which is {kind}", module=module)
    if not training:
        raise Refusal(f"it changes `{name}` in evaluation", module=module)
    if value.node.level == Level.SAMPLE:
        raise Refusal(f"it stores one sample's value in `{name}`", module=module)
    return value.node.reshaped(value.shape)


def sample_shape(value: Value) -> tuple[int, ...]:
    """The shape without the batch's axis, unless that axis holds more than the samples."""
    is_bare = [value.has_batch_on(axis) and size == 1 for axis, size in enumerate(value.shape)]
    return tuple(size for size, bare in zip(value.shape, is_bare) if not bare)


class Constants:
    """The constants of both graphs, each once."""

    def __init__(self) -> None:
        self.names: dict[tuple[Any, ...], str] = {}
        self.tensors: dict[str, Tensor] = {}

    def operand(self, data: Tensor) -> str | float:
        if not data.dim():
            return float(data) if math.isfinite(data) else str(float(data))
        data = data.contiguous()
        key = (data.shape, hashlib.sha256(memory_of(data)).digest())
        name = self.names.setdefault(key, f"c{len(self.names)}")
        self.tensors[name] = data
        return f"#{name}"


class Written(NamedTuple):
    graph: dict[str, Any]
    # Each draw of the module, with its number among the graph's `random` nodes if it is needed.
    draws: list[tuple[Draw, int | None]]
    output_place: Place | None
    # The modules in which a sum over the batch goes back into the samples' values.
    mixing: list[str]


def written(lowered: Lowered, results: dict[str, Value], constants: Constants) -> Written:
    ends = {
        key: value.node.reshaped(sample_shape(value) if key == "output" else ())
        for key, value in results.items()
    }
    roots = [*ends.values(), *lowered.updates.values(), *lowered.context.updating]
    nodes: list[dict[str, Any]] = []
    operands: dict[Node, str | float] = {}

    def add(op: str, read: Iterable[Any], shape: Any, settings: Any, module: str) -> str:
        node = {
            "op": op,
            "in": list(read),
            "with": settings,
            "shape": list(shape),
            "module": module,
        }
        nodes.append({key: part for key, part in node.items() if part or key == "shape"})
        return f"%{len(nodes) - 1}"

    needed = in_order(roots, lowered.modules)
    for node in needed:
        module = lowered.modules.get(node, "")
        if node.op == "constant":
            first = node.data.flatten()[0]
            if node.data.numel() > 64 and bool((node.data == first).all()):
                operands[node] = add("expand", [constants.operand(first)], node.shape, {}, module)
            else:
                operands[node] = constants.operand(node.data)
        elif "name" in node.settings:
            operands[node] = ("$" if node.op == "input" else "@") + node.settings["name"]
        else:
            read = (operands[x] for x in node.operands)
            operands[node] = add(node.op, read, node.shape, node.settings, module)

    graph: dict[str, Any] = {"nodes": nodes, **{key: operands[node] for key, node in ends.items()}}
    if lowered.updates:
        graph["updates"] = {name: operands[node] for name, node in lowered.updates.items()}
    numbers = {node: n for n, node in enumerate(x for x in needed if x.op == "random")}
    draws = [(draw, numbers.get(draw.node)) for draw in lowered.context.draws]
    mixing = [
        lowered.modules.get(node, "")
        for node in needed
        if node.level == Level.SAMPLE and any(x.level == Level.GROUP for x in node.operands)
    ]
    return Written(graph, draws, results["output"].place if "output" in results else None, mixing)


def in_order(roots: list[Node], order: Iterable[Node]) -> list[Node]:
    """The nodes that `roots` need: each after its operands, and otherwise in `order`."""
    needed, pending = set(roots), list(roots)
    while pending:
        new = set(pending.pop().operands) - needed
        needed |= new
        pending.extend(new)
    done: dict[Node, None] = {}
    for start in [*(node for node in order if node in needed), *roots]:
        add_after_operands(start, done, None)
    return list(done)
