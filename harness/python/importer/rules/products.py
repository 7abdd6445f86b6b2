"""Products of matrices, and attention."""

from __future__ import annotations

import math

import torch

from .. import axes
from ..nodes import make
from ..refusal import MIXES_SAMPLES, Refusal
from ..value import Value, batch_sum, broadcast, common_place, of_tensor, trim, where
from .draws import dropout
from .reductions import norm, root
from .table import Call, rule, rules

# Beyond this, distances come from a product, which rounds more but takes far less memory.
MAX_DIRECT_PAIRS = 1024


@rule("linear")
def linear(x: Value, weight: Value, bias: Value | None = None) -> Value:
    if weight.rank != 2 or not weight.is_shared:
        y = matmul(x, axes.transpose(weight) if weight.rank > 1 else weight)
        return y if bias is None else y + bias
    if bias is not None and not (bias.is_shared and bias.shape == weight.shape[:1]):
        return linear(x, weight) + bias
    x.within_sample(-1)
    rows, out = x.trimmed(1), weight.shape[0]
    weights = [y.node.reshaped(y.shape) for y in (weight, bias) if y is not None]
    node = make("linear", [rows, *weights], (*rows.shape[:-1], out))
    return Value(node, (*x.shape[:-1], out), x.place)


@rule("matmul mm bmm mv dot vdot")
def matmul(a: Value, b: Value) -> Value:
    if b.rank == 1:
        return axes.squeeze(matmul(a, axes.unsqueeze(b, 1)), -1)
    if a.rank == 1:
        return axes.squeeze(matmul(axes.unsqueeze(a, 0), b), -2)
    if a.has_batch_on(-1) or b.has_batch_on(-2):
        if not (a.has_batch_on(-1) and b.has_batch_on(-2)):
            raise Refusal(MIXES_SAMPLES)
        common_place([axes.transpose(a), b], max(a.rank, b.rank))
        return batch_sum(matmul(a.placed(None), b.placed(None)))
    leading = broadcast(a.shape[:-2], b.shape[:-2])
    shape = (*leading, a.shape[-2], b.shape[-1])
    place = common_place([a, b], len(shape))
    if b.is_shared and b.size == math.prod(b.shape[-2:]):
        return Value(linear(a, axes.transpose(Value(b.node, b.shape[-2:]))).node, shape, place)
    stored = trim(leading)
    nodes = [
        axes.expand(x, (*leading, *x.shape[-2:])).node.reshaped((*stored, *x.shape[-2:]))
        for x in (a, b)
    ]
    return Value(make("matmul", nodes, (*stored, *shape[-2:])), shape, place)


@rule("addmm baddbmm addmv")
def add_product(x: Value, a: Value, b: Value, beta: float = 1, alpha: float = 1) -> Value:
    if beta == alpha == 1 and b.rank == 2:
        return linear(a, axes.transpose(b), x)
    return matmul(a, b) * alpha + (x * beta if beta else 0)


@rule("bilinear")
def bilinear(a: Value, b: Value, weight: Value, bias: Value | None = None) -> Value:
    pairs = axes.unsqueeze(a, -1) * axes.unsqueeze(b, -2)
    return linear(axes.merge(pairs, a.rank - 1, a.rank + 1), axes.merge(weight, 1, 3), bias)


@rule("cdist")
def distances(a: Value, b: Value, p: float = 2.0, _: int | None = None) -> Value:
    if p != 2 or a.shape[-2] * b.shape[-2] <= MAX_DIRECT_PAIRS:
        return axes.squeeze(norm(axes.unsqueeze(a, -2) - axes.unsqueeze(b, -3), p, [-1]), -1)
    b = axes.transpose(b)
    squares = axes.total(a * a, [-1]) + axes.total(b * b, [-2]) - matmul(a, b) * 2
    return root(squares.apply("relu"))


@rule("scaled_dot_product_attention", call=True)
def attention(
    call: Call,
    query: Value,
    key: Value,
    value: Value,
    attn_mask: Value | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Value:
    if enable_gqa:
        heads = torch.arange(query.shape[-3])
        key, value = (
            axes.take_fixed(x, -3, heads // (len(heads) // x.shape[-3])) for x in (key, value)
        )
    scale = query.shape[-1] ** -0.5 if scale is None else scale
    scores = matmul(query * scale, axes.transpose(key))
    if is_causal:
        scores.within_sample(-2)
        scores = where(of_tensor(torch.ones(scores.shape[-2:]).tril()), scores, -math.inf)
    if attn_mask is None:
        weights = axes.along("softmax", scores, -1)
    else:
        offsets = where(attn_mask, 0, -math.inf) if attn_mask.dtype == torch.bool else attn_mask
        weights = axes.along("softmax", scores + offsets, -1, empty_rows_zero=True)
    return matmul(dropout(call, weights, dropout_p), value)


rules({"outer ger": lambda a, b: axes.unsqueeze(a, 1) * b})
