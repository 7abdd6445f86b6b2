"""`assert_in_sync`: brings each rank's state to the first rank, where the program compares them.

Every rank makes the same collective calls, whatever fails between them. So a failure is kept as a
value until all ranks can hear of it.
"""

from __future__ import annotations

import contextlib
import hashlib
import os
import tempfile
from pathlib import Path
from typing import Any, Iterator

from . import _live
from ._program import Error, Names, flags, run

# With NCCL, what is sent passes through the GPU's memory.
_CHUNK_BYTES = 16 << 20


def assert_in_sync(model: object, *, allow: Names = (), group: Any = None) -> None:
    """Raises the same `AssertionError` on every rank, unless all ranks hold the same state.

    Every rank of the process group must call it. `model` is a module, or any other live object
    that `diff` takes. If a rank cannot take part, every rank raises an `Error`.
    """
    __tracebackhide__ = True
    import torch
    from torch import distributed

    if not (distributed.is_available() and distributed.is_initialized()):
        raise Error("there are no ranks to compare: call `init_process_group` first")
    if distributed.get_rank(group) < 0:
        return
    # A collective cannot write to a tensor that was made in inference mode.
    with torch.inference_mode(False), contextlib.ExitStack() as cleanup:
        ranks = _Ranks(distributed, group)
        with ranks.keeping_failure():
            folder = tempfile.TemporaryDirectory(prefix="replicheck-")
            ranks.save(model, Path(cleanup.enter_context(folder)))
        ranks.collect()
        difference = None
        if ranks.own == 0 and ranks.failure is None:
            with ranks.keeping_failure():
                difference = _difference(ranks.folder, allow)
        difference = ranks.share(difference)[0]
    if difference is not None:
        raise AssertionError(difference)


def _difference(folder: Path, allow: Names) -> str | None:
    report = run(["inspect", *flags(allow=allow)], ["rank*.pt"], cwd=folder, with_page=False)
    if report.passed:
        return None
    # `inspect` also fails a NaN or an infinity that all ranks share. They are in sync then.
    if run(["diff"], ["rank*.pt", "rank0.pt"], cwd=folder, with_page=False).passed:
        return None
    return str(report)


class _Ranks:
    """The ranks of a group, numbered from 0, and the file of each one's state."""

    def __init__(self, distributed: Any, group: Any) -> None:
        self.distributed, self.group = distributed, group
        self.own: int = distributed.get_rank(group)
        self.folder = Path()
        self.failure: Exception | None = None
        self.digest, self.size = "", 0

    @contextlib.contextmanager
    def keeping_failure(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self.failure = self.failure or error

    def share(self, value: object) -> list[Any]:
        """Each rank's value. If any rank has failed, all raise the same error instead."""
        problem = self.failure and f"{type(self.failure).__name__}: {self.failure}"
        answers: list[Any] = [None] * self.distributed.get_world_size(self.group)
        self.distributed.all_gather_object(answers, (value, problem), self.group)
        for rank, (_, problem) in enumerate(answers):
            if problem:
                message = f"the ranks could not be compared. On rank {rank}: {problem}"
                raise Error(message, 3) from self.failure
        return [value for value, _ in answers]

    def save(self, model: object, folder: Path) -> None:
        self.folder = folder
        if model is None:
            raise TypeError("`model` is None")
        # Outside a model, `inspect` lets each rank have its own counters and generators.
        _live.save({"model": model}, self._file(self.own))
        digest = hashlib.sha256()
        with self._file(self.own).open("rb") as file:
            while chunk := file.read(_CHUNK_BYTES):
                digest.update(chunk)
            self.digest, self.size = digest.hexdigest(), file.tell()

    def collect(self) -> None:
        """Gives rank 0 every rank's file. Files with the same bytes are sent and stored once."""
        first_holders: dict[str, int] = {}
        files = self.share((self.digest, self.size, self.distributed.get_rank()))
        for rank, (digest, size, global_rank) in enumerate(files):
            holder = first_holders.setdefault(digest, rank)
            if holder == rank and rank != 0:
                for start in range(0, size, _CHUNK_BYTES):
                    self._send(rank, global_rank, start)
            elif holder != rank and self.own == 0:
                with self.keeping_failure():
                    os.link(self._file(holder), self._file(rank))

    def _send(self, rank: int, global_rank: int, start: int) -> None:
        chunk = [b""]
        if self.own == rank:
            with self.keeping_failure(), self._file(rank).open("rb") as source:
                source.seek(start)
                chunk = [source.read(_CHUNK_BYTES)]
        self.distributed.broadcast_object_list(chunk, global_rank, self.group)
        if self.own == 0:
            with self.keeping_failure(), self._file(rank).open("ab") as target:
                target.write(chunk[0])

    def _file(self, rank: int) -> Path:
        return self.folder / f"rank{rank}.pt"
