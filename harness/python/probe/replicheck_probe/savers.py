"""The functions that write tensors to files."""

from __future__ import annotations

import functools
import os
import sys
import threading
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from types import ModuleType
from typing import Any, Callable

import torch

from .imports import when_imported

Function = Callable[..., Any]

# A module, its function, and the place and name of the arguments for the contents and the file.
_SAVERS = (
    ("torch", "save", (0, "obj"), (1, "f")),
    ("safetensors.torch", "save_file", (0, "tensors"), (1, "filename")),
    ("safetensors.numpy", "save_file", (0, "tensor_dict"), (1, "filename")),
    ("numpy", "save", (1, "arr"), (0, "file")),
    ("numpy", "savez", None, (0, "file")),
    ("numpy", "savez_compressed", None, (0, "file")),
    # Unlike the public functions, it gets what the stateful objects have returned.
    (
        "torch.distributed.checkpoint.state_dict_saver",
        "_save_state_dict",
        (0, "state_dict"),
        (1, "storage_writer"),
    ),
)


@dataclass
class Save:
    """One call of such a function."""

    contents: Any
    # A path, an open file, or a writer of a folder.
    target: Any
    is_over: bool = False

    def opens_file(self) -> bool:
        return isinstance(self.target, (str, os.PathLike))

    def path(self) -> str | None:
        target = self.target
        if not self.opens_file():
            target = getattr(target, "name", None) or getattr(target, "path", None)
        return os.path.abspath(target) if isinstance(target, (str, os.PathLike)) else None


class _Nesting(threading.local):
    in_save = False


def watch(wrap: Function, before_save: Callable[[Save], None]) -> None:
    """Has `before_save` called for each save that is not a part of another."""
    nesting = _Nesting()

    def around(contents: Any, target: Any, original: Function) -> Function:
        def wrapper(*args: Any, **kwargs: Any) -> Any:
            if nesting.in_save:
                return original(*args, **kwargs)

            def argument(place: int, name: str) -> Any:
                return args[place] if place < len(args) else kwargs.get(name)

            everything: dict[Any, Any] = {**dict(enumerate(args[1:])), **kwargs}
            save = Save(argument(*contents) if contents else everything, argument(*target))
            before_save(save)
            nesting.in_save = True
            try:
                return original(*args, **kwargs)
            finally:
                nesting.in_save = False
                save.is_over, save.contents = True, None

        return wrapper

    def install(name: str, contents: Any, target: Any, module: ModuleType) -> None:
        if hasattr(module, name):
            wrap(module, name, functools.partial(around, contents, target))
            # To be pickled, a function must be the one that its own module holds.
            function = getattr(module, name)
            setattr(sys.modules.get(function.__module__, module), name, function)

    for module, *details in _SAVERS:
        when_imported(module, functools.partial(install, *details))


def entries(contents: Any, key: str = "", depth: int = 8) -> Iterator[tuple[str, Any]]:
    """All that is saved, under dotted keys. Arrays become tensors that share their memory."""
    if isinstance(contents, torch.nn.Module):
        contents = dict([*contents.named_parameters(), *contents.named_buffers()])
    elif isinstance(contents, torch.optim.Optimizer):
        contents = {"state": list(contents.state.values()), "param_groups": None}
    elif type(contents).__name__ == "ndarray":
        is_plain = contents.dtype.kind == "f" and contents.dtype.isnative and contents.itemsize <= 8
        if is_plain and contents.flags.c_contiguous and contents.flags.writeable:
            contents = torch.from_numpy(contents)
    yield key, contents
    # A long list is data, such as a replay memory.
    is_short_list = isinstance(contents, (list, tuple)) and len(contents) <= 4096
    if depth and (is_short_list or isinstance(contents, Mapping)):
        for name, item in enumerate(contents) if is_short_list else list(contents.items()):
            yield from entries(item, f"{key}.{name}" if key else str(name), depth - 1)
