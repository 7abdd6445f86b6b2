"""Runs torchrun, and keeps it on loopback unless its options name another host."""

from __future__ import annotations

import importlib
import ipaddress
import logging
import os
import socket
import sys
from argparse import Namespace

import torch
from torch.distributed import run as torchrun
from torch.distributed.elastic.multiprocessing.api import SignalException
from torch.distributed.elastic.multiprocessing.errors import ChildFailedError
from torch.distributed.elastic.rendezvous.utils import parse_rendezvous_endpoint


def launch(processes: int, options: list[str]) -> None:
    arguments = _arguments(processes, options)
    host, port = parse_rendezvous_endpoint(torchrun.get_rdzv_endpoint(arguments), 29400)
    stores = []
    if _is_loopback(host):
        if sys.platform != "win32":
            for library in ("GLOO", "NCCL"):
                interface = "lo" if sys.platform == "linux" else "lo0"
                os.environ.setdefault(f"{library}_SOCKET_IFNAME", interface)
        if arguments.rdzv_backend == "static" and arguments.node_rank == 0:
            stores.append(_store_on(host, port))
            arguments.master_port = stores[0].port
    if processes > 1:
        # torchrun does the same, under a banner that would be all the last output of a hang.
        os.environ.setdefault("OMP_NUM_THREADS", "1")
    if arguments.start_method == "fork":
        # The optimizers import the compiler, which takes as long as the rest of PyTorch.
        importlib.import_module("torch._dynamo")
    # Its failure report is so long that it would hide the worker's error.
    logging.getLogger("torch.distributed.elastic.multiprocessing.api").setLevel(logging.CRITICAL)
    try:
        torchrun.run(arguments)
    except ChildFailedError as error:
        rank, failure = error.get_first_failure()
        how = failure.signal_name() if failure.exitcode < 0 else f"status {failure.exitcode}"
        print(f"torchrun: rank {rank} ended with {how}", file=sys.stderr)
        os._exit(1)
    except SignalException:
        os._exit(1)


def _arguments(processes: int, options: list[str]) -> Namespace:
    """The user's options come after the defaults, and so win."""
    program = ["--run-path", sys.argv[0], "rank"]
    machines, _ = torchrun.parse_min_max_nnodes(torchrun.parse_args(options + program).nnodes)
    # A fork saves each rank its imports, and cannot use CUDA once the parent has looked for it.
    no_cuda = not torch.backends.cuda.is_built() or os.environ.get("CUDA_VISIBLE_DEVICES") == ""
    defaults = {
        "--nproc-per-node": -(-processes // machines),
        "--master-port": 0 if machines == 1 else 29500,
        "--start-method": "fork" if sys.platform == "linux" and no_cuda else "spawn",
    }
    given = [f"{key}={value}" for key, value in defaults.items()] + options
    arguments: Namespace = torchrun.parse_args(given + program)
    # It means one machine, as the defaults do, but listens on every interface.
    arguments.standalone = False
    return arguments


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def _store_on(host: str, port: int) -> torch.distributed.TCPStore:
    """A store listens on every interface unless it is handed a socket. torchrun shares this one."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    listener = socket.create_server((host, port), family=family)
    port = listener.getsockname()[1]
    return torch.distributed.TCPStore(
        host, port, is_master=True, multi_tenant=True, master_listen_fd=listener.detach()
    )
