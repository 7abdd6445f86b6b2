"""Recurrent layers and cells, unrolled over their steps."""

from __future__ import annotations

from typing import Any, Callable, List, Sequence

from .. import axes
from ..value import Value
from .draws import dropout
from .products import linear
from .table import Call, rule

State = List[Value]


def gates(x: Value, count: int) -> list[Value]:
    size = x.shape[-1] // count
    return [axes.narrow(x, -1, index * size, size) for index in range(count)]


def lstm(from_input: Value, from_hidden: Value, state: State) -> State:
    keep, forget, new, out = gates(from_input + from_hidden, 4)
    cell = forget.apply("sigmoid") * state[1] + keep.apply("sigmoid") * new.apply("tanh")
    return [out.apply("sigmoid") * cell.apply("tanh"), cell]


def gru(from_input: Value, from_hidden: Value, state: State) -> State:
    x, h = gates(from_input, 3), gates(from_hidden, 3)
    reset, update = (x[0] + h[0]).apply("sigmoid"), (x[1] + h[1]).apply("sigmoid")
    new = (x[2] + reset * h[2]).apply("tanh")
    return [(state[0] - new) * update + new]


STEPS: dict[str, Callable[[Value, Value, State], State]] = {
    "lstm": lstm,
    "gru": gru,
    "rnn_tanh": lambda x, h, _: [(x + h).apply("tanh")],
    "rnn_relu": lambda x, h, _: [(x + h).apply("relu")],
}


@rule(" ".join(f"{name}_cell" for name in STEPS), call=True)
def cell(
    call: Call,
    x: Value,
    hidden: Any,
    w_ih: Value,
    w_hh: Value,
    b_ih: Value | None = None,
    b_hh: Value | None = None,
) -> State:
    state = [hidden] if isinstance(hidden, Value) else list(hidden)
    step = STEPS[call.op.overloadpacket.__name__[: -len("_cell")]]
    return step(linear(x, w_ih, b_ih), linear(state[0], w_hh, b_hh), state)


@rule(" ".join(f"{name}.input" for name in STEPS), call=True)
def layers(
    call: Call,
    x: Value,
    hidden: Any,
    weights: Sequence[Value],
    has_biases: bool,
    count: int,
    p: float,
    train: bool,
    bidirectional: bool,
    batch_first: bool,
) -> list[Value]:
    step, directions = STEPS[call.op.overloadpacket.__name__], 1 + bidirectional
    starts = [hidden] if isinstance(hidden, Value) else list(hidden)
    each = len(weights) // (count * directions)
    x, ends = axes.transpose(x, 0, 1) if batch_first else x, []
    for layer in range(count):
        x, halves = dropout(call, x, p, train and layer > 0), []
        for direction in range(directions):
            index = layer * directions + direction
            w_ih, w_hh, *rest = weights[index * each : (index + 1) * each]
            b_ih, b_hh = (rest.pop(0), rest.pop(0)) if has_biases else (None, None)
            state = [axes.select(start, 0, index) for start in starts]
            inputs, outputs = linear(x, w_ih, b_ih), {}
            for time in range(x.shape[0])[:: -1 if direction else 1]:
                state = step(axes.select(inputs, 0, time), linear(state[0], w_hh, b_hh), state)
                # What is left of the weights is an LSTM's projection.
                outputs[time] = state[0] = linear(state[0], rest[0]) if rest else state[0]
            halves.append(axes.stack([outputs[time] for time in sorted(outputs)], 0))
            ends.append(state)
        x = axes.concat(halves, -1)
    x = axes.transpose(x, 0, 1) if batch_first else x
    return [x, *(axes.stack(parts, 0) for parts in zip(*ends))]
