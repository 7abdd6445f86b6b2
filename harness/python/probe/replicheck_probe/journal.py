"""The run's folder: the plan that is read from it, and the events that are written to it."""

from __future__ import annotations

import contextlib
import copy
import json
import os
import platform
import signal
import time
from dataclasses import dataclass
from typing import Any

import torch

from . import reads
from .lifeline import Lifeline

# Of the format in docs/recording.md.
VERSION = 1


@dataclass
class Plan:
    # A pattern for the checkpoint's files or folders.
    checkpoint: str
    # Where full tensors are stored.
    store: str
    # The passes whose full state is stored.
    full_state_at: list[int]
    # The passes in which every layer is recorded.
    layers_at: list[int]
    # Whether every element of each step goes into a digest.
    exact_steps: bool
    # The pass before which every rank samples its tensors.
    sample_at: int | None
    # Whether a save in another thread is made to wait for a step.
    delay_background_save: bool
    # Which outputs of an evaluation are changed.
    alteration: dict[str, Any] | None
    # Whether the training set's samples are read without their noise.
    plain_samples: bool
    # Where in a save the run is killed.
    kill: dict[str, Any] | None
    # Whether the full state is also stored soon after a load.
    full_state_after_load: bool
    stop_at_pass: int | None
    stop_at_step: int | None
    # Whether the parameters are stored where the run is stopped.
    final_parameters: bool
    # Around which pass the script's variables are read.
    variables: dict[str, Any] | None
    # For each rank, the state to put back.
    repairs: list[dict[str, Any]]
    # How the run leads or follows another.
    lockstep: dict[str, Any] | None

    @staticmethod
    def read(folder: str) -> Plan:
        with open(os.path.join(folder, "plan.json"), encoding="utf-8") as file:
            return Plan(**json.load(file))


class Journal:
    """One process's events, a line of JSON each."""

    def __init__(self, folder: str) -> None:
        self.folder = folder
        # Processes on other machines may write to the same folder, with the same process id.
        self.path = os.path.join(folder, f"{os.urandom(8).hex()}.jsonl")
        self.failures: set[tuple[str, bool]] = set()
        self.rank, self.ranks = 0, 1
        self.lifeline = Lifeline(folder)
        # Events that wait for a value from a device, and those that came after them.
        self.unwritten: list[dict[str, Any]] = []

    def write(self, event: str, **facts: Any) -> None:
        """A `Later` may stand anywhere in the facts."""
        if reads.is_waiting():
            self.unwritten.append({"event": event, **copy.deepcopy(facts)})
        else:
            self.unwritten.append({"event": event, **facts})
            self.flush()

    def flush(self) -> None:
        """Waits for the device, if any event does."""
        events, self.unwritten = self.unwritten, []
        if not events:
            return
        # File names and keys may hold lone surrogates, which are not JSON.
        with open(self.path, "a", encoding="utf-8", errors="replace") as file:
            if file.tell() == 0:
                file.write(json.dumps({"version": VERSION}) + "\n")
            file.writelines(_line(event) + "\n" for event in events)

    @staticmethod
    def place() -> tuple[int, int]:
        """This process's rank, and the world size."""
        group = torch.distributed
        if group.is_available() and group.is_initialized():
            return group.get_rank(), group.get_world_size()
        return int(os.environ.get("RANK", 0)), int(os.environ.get("WORLD_SIZE", 1))

    def start(self) -> None:
        self.rank, self.ranks = self.place()
        versions = f"Python {platform.python_version()}, PyTorch {torch.__version__}"
        self.write("start", rank=self.rank, ranks=self.ranks, versions=versions)

    def failure(self, error: Exception, in_pass: bool = False) -> None:
        text = repr(error)[:300]
        if (text, in_pass) not in self.failures and (in_pass or len(self.failures) < 8):
            self.failures.add((text, in_pass))
            with contextlib.suppress(OSError):
                self.write("failure", text=text, in_pass=in_pass)

    def halt(self) -> None:
        """Stops this rank between two saves, and never returns.

        It waits to be killed with the others. Exiting at once would break their collectives,
        interrupt a save in the background, and let a wrapping script start its next command.
        """
        self.flush()
        # A script that saves when it is told to end would overwrite the checkpoint under test.
        with contextlib.suppress(ValueError):
            signal.signal(signal.SIGTERM, signal.SIG_DFL)
        marker = os.path.join(self.folder, f"halted-{self.rank}-of-{self.ranks}")
        open(marker, "w").close()
        while os.path.exists(marker):
            self.lifeline.check()
            time.sleep(0.1)
        os._exit(0)


def _line(event: dict[str, Any]) -> str:
    try:
        return json.dumps(event, ensure_ascii=False, default=reads.Later.get)
    except Exception as error:
        facts = {"text": repr(error)[:300], "in_pass": event["event"] == "pass"}
        return json.dumps({"event": "failure", **facts})
