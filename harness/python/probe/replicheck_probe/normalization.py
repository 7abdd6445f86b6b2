"""The layers that keep running statistics, such as BatchNorm."""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import Any

STATISTIC = re.compile(r"(running|moving)_(mean|var)|num_batches_tracked")
_WRAPPERS = re.compile(r"(^|(?<=\.))(module|_orig_mod|_fsdp_wrapped_module)(\.|$)")


def layers(module: Any) -> dict[str, Any]:
    """By their names in `module`, without those of wrappers."""
    return {
        _WRAPPERS.sub("", path).rstrip("."): part
        for path, part in module.named_modules()
        if part._buffers and statistics([part])
    }


def statistics(parts: Iterable[Any]) -> list[Any]:
    """Their means and variances. The count of batches is left out: evaluation does not read it."""
    return [
        value
        for part in parts
        for key, value in part._buffers.items()
        if value is not None and value.is_floating_point() and STATISTIC.match(key)
    ]
