"""Random operators. Each is a function of one uniform or normal draw."""

from __future__ import annotations

import math
from typing import Any, Callable, Dict, Sequence

from ..batch_axis import Place
from ..nodes import make
from ..value import Value, batch_sum, full, trim
from .table import Call, Draw, rule

Arguments = Dict[str, Any]


def integer(draw: Any, given: Arguments) -> Any:
    low = given.get("low", 0)
    return (draw * (given["high"] - low)).floor() + low


# The formulas take tensors as well as values, since the check gives the module the same draws.
FORMULAS: dict[str, tuple[str, Callable[[Any, Arguments], Any]]] = {
    "rand": ("uniform", lambda draw, _: draw),
    "randn": ("normal", lambda draw, _: draw),
    "randint": ("uniform", integer),
    "bernoulli": ("uniform", lambda draw, given: draw < given.get("p", given["self"])),
    "uniform": (
        "uniform",
        lambda draw, given: draw * (given["to"] - given["from"]) + given["from"],
    ),
    "normal": ("normal", lambda draw, given: draw * given["std"] + given["mean"]),
    # The small number keeps the result above 0, as PyTorch's is.
    "exponential": (
        "uniform",
        lambda draw, given: -((1 - draw) * (1 - 2**-24)).log() / given["lambd"],
    ),
}


def formula(op: Any) -> tuple[str, Callable[[Any, Arguments], Any]] | None:
    return FORMULAS.get(op.overloadpacket.__name__.replace("_like", "").rstrip("_"))


def by_name(op: Any, args: Sequence[Any], kwargs: Arguments) -> Arguments:
    declared = op._schema.arguments
    defaults = {x.name: x.default_value for x in declared if x.has_default_value()}
    return {**defaults, **{x.name: value for x, value in zip(declared, args)}, **kwargs}


def draw(call: Call, shape: Sequence[int], place: Place | None, **settings: Any) -> Value:
    place = place and Place(place.axis, place.inner or shape[place.axis])
    node = make("random", [], trim(shape), **settings)
    call.context.draws.append(Draw(node, tuple(shape), place))
    own = Value(node, tuple(shape), place)
    if place is not None:
        return own
    # One draw for the whole batch, as for noisy weights. These sums keep the distribution.
    total = batch_sum(own)
    return (
        total / batch_sum(full((), 1)).sqrt()
        if settings["kind"] == "normal"
        else total - total.floor()
    )


@rule(" ".join([*FORMULAS, "rand_like", "randn_like", "randint_like"]), call=True)
def random(call: Call, *args: Any, **kwargs: Any) -> Value:
    kind, compute = formula(call.op) or ("", integer)
    shape, place = call.layout()
    places = [x.place for x in args if isinstance(x, Value) and x.shape == shape and x.place]
    drawn = draw(call, shape, places[0] if places else place, kind=kind)
    result: Value = compute(drawn, by_name(call.op, args, kwargs))
    return result.detach()


def dropped(call: Call, x: Value, p: float, train: bool, shape: Sequence[int]) -> Value:
    if not train or p == 0 or not math.prod(shape):
        return x
    if p == 1:
        return x * 0
    if x.place is None:
        return x * (draw(call, shape, None, kind="uniform") < 1 - p) / (1 - p)
    return x * draw(call, shape, x.place, kind="dropout", p=p)


@rule("dropout native_dropout", call=True)
def dropout(call: Call, x: Value, p: float, train: bool = True) -> Value:
    return dropped(call, x, p, train, x.shape)


@rule("feature_dropout", call=True)
def feature_dropout(call: Call, x: Value, p: float, train: bool) -> Value:
    x.within_sample(*range(2, x.rank))
    return dropped(call, x, p, train, (*x.shape[:2], *[1] * (x.rank - 2)))
