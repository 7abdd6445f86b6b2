"""Writes fixtures/ with PyTorch, NumPy and safetensors, and into expected/ what they read back.

usage: python make_fixtures.py    (make_mxnet_fixtures.py adds MXNet's)
"""

from __future__ import annotations

import argparse
import collections
import copy
import dataclasses
import datetime
import enum
import io
import json
import os
import pathlib
import pickle
import random
import shutil
import struct
import sys
import tarfile
import tempfile
import warnings
import zipfile
from collections.abc import Iterable, Iterator
from typing import Any
from unittest import mock

import numpy as np
import safetensors.torch
import torch
import torch.distributed as dist
import torch.distributed.checkpoint as dcp
from torch import nn
from torch.distributed.checkpoint.format_utils import dcp_to_torch_save
from torch.distributed.checkpoint.state_dict import get_state_dict
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.tensor import Replicate, Shard, distribute_tensor

HERE = pathlib.Path(__file__).resolve().parent
OUT, EXPECTED = HERE / "fixtures", HERE / "expected"
Point = collections.namedtuple("Point", "x y")


class Mode(enum.Enum):
    FAST = 1


@dataclasses.dataclass
class Record:
    weights: torch.Tensor
    depth: int


class Scale(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.arange(3.0))

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.weight * x


class Explosive:
    """Python's own loader would create a file."""

    def __init__(self, name: str) -> None:
        self.name = name

    def __reduce__(self) -> tuple[Any, ...]:
        return open, (self.name, "w")


def tensors_of(value: Any, path: str = "") -> Iterator[tuple[str, Any]]:
    """Each tensor and array under its dotted path, as `convert` must write it."""

    def below(items: Iterable[tuple[Any, Any]]) -> Iterator[tuple[str, Any]]:
        for key, item in items:
            yield from tensors_of(item, f"{path}.{key}" if path else str(key))

    if isinstance(value, np.ndarray | np.generic):
        if value.dtype == object:
            yield from tensors_of(value.tolist(), path)
        elif value.dtype.kind in "biufc":
            native = np.array(value, value.dtype.newbyteorder("="), order="C")
            yield from tensors_of(torch.from_numpy(native), path)
    elif isinstance(value, torch.Tensor):
        if value.layout == torch.sparse_coo:
            yield from below({"indices": value._indices(), "values": value._values()}.items())
        elif value.layout == torch.sparse_csr:
            parts = value.crow_indices(), value.col_indices(), value.values()
            yield from below(zip(["compressed_indices", "plain_indices", "values"], parts))
        elif not value.is_meta:
            value = value.int_repr() if value.is_quantized else value.detach()
            value = value.resolve_conj().resolve_neg()
            if value.is_complex() and value.dtype != torch.complex64:
                value = torch.view_as_real(value)
            yield path or "array", value.clone(memory_format=torch.contiguous_format)
    elif isinstance(value, nn.Module):
        yield from below(value.state_dict().items())
    elif isinstance(value, dict | np.lib.npyio.NpzFile):
        yield from below(value.items())
    elif isinstance(value, list | tuple):
        yield from below(enumerate(value))
    elif isinstance(value, argparse.Namespace):
        yield from below(vars(value).items())
    elif isinstance(value, Record):
        yield from below([("weights", value.weights)])


def expect(name: str, loaded: Any) -> None:
    safetensors.torch.save_file(dict(tensors_of(loaded)), EXPECTED / f"{name}.safetensors")


def save(name: str, value: Any, checked: bool = True, **options: Any) -> None:
    torch.save(value, OUT / name, **options)
    if checked:
        expect(name, torch.load(OUT / name, weights_only=False))


def rezip(source: pathlib.Path | io.BytesIO, name: str) -> None:
    """Compressed and as zip64, without TorchScript's record of the paths on this machine."""
    with zipfile.ZipFile(source) as old, zipfile.ZipFile(
        OUT / name, "w", zipfile.ZIP_DEFLATED
    ) as new:
        for member in old.namelist():
            if not member.endswith(".debug_pkl"):
                with new.open(member, "w", force_zip64=True) as file:
                    file.write(old.read(member))


def network() -> Any:
    torch.manual_seed(0)
    layers = {"fc1": nn.Linear(3, 4), "bn": nn.BatchNorm1d(4), "fc2": nn.Linear(4, 2)}
    return nn.Sequential(collections.OrderedDict(layers))


def trained() -> tuple[Any, Any, Any]:
    model = network()
    optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
    scheduler = torch.optim.lr_scheduler.StepLR(optimizer, 2, 0.5)
    for _ in range(3):
        optimizer.zero_grad()
        model(torch.randn(8, 3)).square().mean().backward()
        optimizer.step()
        scheduler.step()
    return model, optimizer, scheduler


def write_tensors() -> None:
    base = torch.arange(24.0).reshape(2, 3, 4)
    types = """float64 float32 float16 bfloat16 int64 int32 int16 int8 uint8 uint16 uint32 uint64
        bool float8_e4m3fn float8_e5m2 float8_e8m0fnu complex32 complex64 complex128"""
    save("dtypes.pt", {name: base[0].to(getattr(torch, name)) for name in types.split()})
    waves = torch.complex(base, -base / 2)
    views = {
        "base": base,
        "tied": base,
        "permuted": base.permute(2, 0, 1),
        "sliced": base[1, ::2, 1:],
        "expanded": base[0, 0].expand(3, 4),
        "overlapping": base.flatten().unfold(0, 4, 3),
        "element": base[1, 2, 3],
        "empty": base[:, 3:],
        "channels_last": base[None].contiguous(memory_format=torch.channels_last),
        "parameter": nn.Parameter(base.clone()),
        "conjugated": waves.conj(),
        "negated": waves.clone().conj().imag,
    }
    save("views.pt", views)
    save("views_legacy.pt", views, _use_new_zipfile_serialization=False)
    scales, zeros = torch.tensor([0.1, 0.2]), torch.tensor([0, 1])
    unusual = {
        "coo": torch.eye(3).to_sparse(),
        "csr": torch.eye(3).to_sparse_csr(),
        "per_tensor": torch.quantize_per_tensor(base, 0.5, 3, torch.quint8),
        "per_channel": torch.quantize_per_channel(base, scales, zeros, 0, torch.qint8),
        "meta": torch.empty(3, device="meta"),
    }
    save("unusual.pt", unusual)
    save("bare.pt", base)
    swapped = {"f": base.numpy().byteswap(), "i": base.long().numpy().byteswap().T}
    with mock.patch.object(sys, "byteorder", "big"):
        torch.save({k: torch.from_numpy(v) for k, v in swapped.items()}, OUT / "big_endian.pt")
    expect("big_endian.pt", torch.load(OUT / "big_endian.pt"))


def write_objects() -> None:
    """One tree of Python values, in every protocol."""
    grid = np.arange(24, dtype="f4").reshape(2, 3, 4)
    tree: dict[str, Any] = {
        "tensor": torch.arange(6.0).reshape(2, 3).T,
        "arrays": [grid, np.asfortranarray(grid), grid.transpose(1, 0, 2), grid.astype(">i2")],
        "scalar": np.float32(0.25),
        "args": argparse.Namespace(lr=0.1, out=pathlib.PurePosixPath("/runs/a"), mean=grid[0, 0]),
        "objects": [Mode.FAST, Record(torch.ones(2), 3), Point(1, 2), datetime.date(2020, 1, 2)],
        "values": [None, True, -(2**70), 2**63, 1e-300, "é世\n", b"\x00\xff", {3, 1}, range(3)],
        "keys": {1: 0, (2, "a"): 1, None: 2},
        "counts": collections.defaultdict(list, a=[1]),
    }
    tree["itself"] = tree
    for protocol in range(6):
        name = f"protocol{protocol}.pkl"
        (OUT / name).write_bytes(pickle.dumps(tree, protocol))
        for legacy in [False, True] if protocol in (1, 5) else []:
            options = {"pickle_protocol": protocol, "_use_new_zipfile_serialization": not legacy}
            save(f"protocol{protocol}{'_legacy' * legacy}.pt", tree, False, **options)
    expect("protocol2.pkl", pickle.loads((OUT / "protocol2.pkl").read_bytes()) | {"itself": None})
    for name in ["explosive_a", "explosive_b"]:
        save(f"{name}.pt", {"weight": torch.ones(2), "trap": Explosive(name)}, False)


def write_variants() -> None:
    """Files that differ, or are damaged, where it is easy not to look."""
    torch.manual_seed(0)
    layers = collections.OrderedDict(fc=nn.Linear(2, 2), relu=nn.ReLU())
    model = nn.Sequential(layers)
    save("layers.pt", model, False)
    reordered = collections.OrderedDict(reversed(layers.items()))
    save("layers_reordered.pt", nn.Sequential(reordered), False)
    layers["fc"].weight.requires_grad_(False)
    save("layers_frozen.pt", model, False)
    model.register_buffer("table", torch.ones(2), persistent=False)
    save("layers_with_table.pt", model, False)
    four_bits = torch.quantize_per_tensor(torch.arange(8.0).reshape(2, 4), 1, 0, torch.quint4x2)
    save("four_bits.pt", {"w": four_bits}, False)
    weights = {"fc.weight": torch.tensor([1.0, 2.0])}
    scale = nn.Parameter(torch.tensor(torch.nan))
    save("lone_parameter.pt", {"model": weights, "logit_scale": scale}, False)
    np.save(OUT / "text.npy", np.array(["one", "two", "three"]))
    np.save(OUT / "void.npy", np.zeros(3, "V8"))
    inner = [("shape", "<i2"), ("time", "<M8[ns]")]
    fields = [("descr", "<f4", (2, 3)), ("inner", inner, (2,)), ("name", "<U3")]
    np.save(OUT / "records.npy", np.zeros(3, fields))


def write_models() -> None:
    model, optimizer, scheduler = trained()
    weights = model.state_dict()
    save("weights.pt", weights)
    save("module.pt", model)
    # The legacy format would otherwise hold each class's source and path.
    with mock.patch("torch.serialization.get_source_lines_and_file", return_value=([""], 0, "")):
        save("module_legacy.pt", model, _use_new_zipfile_serialization=False)
    save("module_eval.pt", copy.deepcopy(model).eval(), False)
    save("wrapped.pt", {f"_orig_mod.module.{k}": v for k, v in weights.items()}, False)
    save("compiled.pt", torch.compile(model, backend="eager"))
    scripted = io.BytesIO()
    torch.jit.save(torch.jit.script(Scale()), scripted)
    rezip(scripted, "scripted.pt")
    expect("scripted.pt", torch.jit.load(OUT / "scripted.pt"))
    rezip(OUT / "weights.pt", "zip64.pt")
    expect("zip64.pt", torch.load(OUT / "zip64.pt"))

    random.seed(0)
    ema = torch.optim.swa_utils.AveragedModel(model)
    training: dict[str, Any] = {
        "epoch": 3,
        "model": weights,
        "ema": ema.state_dict(),
        "optimizer": optimizer.state_dict(),
        "scheduler": scheduler.state_dict(),
        "scaler": torch.amp.GradScaler("cpu", init_scale=8.0).state_dict(),
        "rng": random.getstate(),
    }
    save("training.pt", training)
    later = copy.deepcopy(training)
    random.random()
    later["epoch"], later["rng"] = 4, random.getstate()
    later["optimizer"]["param_groups"][0]["lr"] /= 2
    later["optimizer"]["state"][4]["exp_avg"] += 1
    save("training_changed.pt", later, False)
    lightning = {
        "epoch": 3,
        "state_dict": {f"model.{k}": v for k, v in weights.items()},
        "optimizer_states": [optimizer.state_dict()],
        "lr_schedulers": [scheduler.state_dict()],
    }
    save("lightning.ckpt", lightning)

    normalised = [nn.utils.weight_norm, nn.utils.parametrizations.weight_norm]
    for name, normalise in zip(["old", "new"], normalised):
        torch.manual_seed(0)
        save(
            f"weight_norm_{name}.pt", nn.Sequential(normalise(nn.Linear(2, 2))).state_dict(), False
        )

    (OUT / "indexed").mkdir()
    files = {name: "ab"[name.startswith("fc")] + ".safetensors" for name in weights}
    for file in set(files.values()):
        shard = {name: weights[name] for name in weights if files[name] == file}
        safetensors.torch.save_file(shard, OUT / "indexed" / file)
    (OUT / "indexed/model.safetensors.index.json").write_text(json.dumps({"weight_map": files}))
    expect("indexed", weights)
    np.savez(OUT / "weights.npz", **{k: v.numpy() for k, v in weights.items()})


def write_oldest() -> None:
    """The tar format, which PyTorch still reads but has not written since 2017."""
    first = object()

    class OldParameter:
        def __reduce__(self) -> tuple[Any, ...]:
            return nn.Parameter, (), (first, None, collections.OrderedDict(), True, False)

    class Pickler(pickle.Pickler):
        def persistent_id(self, obj: Any) -> str | None:
            return "20" if obj is first else "21" if obj is Ellipsis else None

    def dumps(*values: Any) -> bytes:
        return b"".join(pickle.dumps(value, 2) for value in values)

    tree = io.BytesIO()
    Pickler(tree, 2).dump({"weight": OldParameter(), "part": ...})
    members = {
        "sys_info": dumps({"protocol_version": 1000, "little_endian": True}),
        "pickle": tree.getvalue(),
        "tensors": dumps(2, (20, 10, torch.FloatTensor))
        + struct.pack("<6q", 2, 2, 3, 1, 2, 1)
        + dumps((21, 11, torch.FloatTensor))
        + struct.pack("<4q", 1, 2, 1, 1),
        "storages": dumps(1, (10, "cpu", torch.FloatStorage))
        + struct.pack("<q8f", 8, *range(8))
        + dumps([(11, 10, 4, 3)]),
    }
    with tarfile.open(OUT / "oldest.pt", "w", format=tarfile.PAX_FORMAT) as archive:
        for name, data in members.items():
            entry = tarfile.TarInfo(name)
            entry.size, entry.mtime = len(data), 0.5
            archive.addfile(entry, io.BytesIO(data))
    expect("oldest.pt", torch.load(OUT / "oldest.pt", weights_only=False))


def write_trainer() -> None:
    """The layout of Hugging Face's Trainer, for a model whose two layers share their weight."""
    torch.manual_seed(0)
    layers = {"embedding": nn.Linear(2, 2), "head": nn.Linear(2, 2)}
    model = nn.Sequential(collections.OrderedDict(layers))
    model.head.weight = model.embedding.weight
    optimizer = torch.optim.Adam(model.parameters())
    model(torch.ones(2)).sum().backward()
    optimizer.step()
    (OUT / "trainer").mkdir()
    (OUT / "trainer/config.json").write_text("{}")
    safetensors.torch.save_model(model, str(OUT / "trainer/model.safetensors"))
    save("trainer/optimizer.pt", optimizer.state_dict(), False)
    save("trainer/rng_state.pth", {"python": random.Random(0).getstate()}, False)
    save("tied.pt", model.state_dict())


def write_arrays() -> None:
    grid = np.arange(24.0).reshape(2, 3, 4)
    arrays = {"fortran": np.asfortranarray(grid).astype(">f4"), "scalar": np.int8(-3)}
    arrays |= {"complex": (grid + 1j).astype(">c8"), "empty": grid[:0], "dictionary": {"w": grid}}
    for name, array in arrays.items():
        np.save(OUT / f"{name}.npy", array)
        expect(f"{name}.npy", np.load(OUT / f"{name}.npy", allow_pickle=True))
    with open(OUT / "version3.npy", "wb") as file:
        np.lib.format.write_array(file, grid.astype("f2"), (3, 0))
    expect("version3.npy", np.load(OUT / "version3.npy"))
    records = np.zeros(2, [("a", "i4"), ("b", "f8")])
    np.savez_compressed(OUT / "compressed.npz", **arrays, words=["a", "bc"], records=records)
    expect("compressed.npz", np.load(OUT / "compressed.npz", allow_pickle=True))


def write_distributed(rank: int, store: str) -> None:
    dist.init_process_group("gloo", f"file://{store}", rank=rank, world_size=4)
    mesh = init_device_mesh("cpu", (2, 2))
    whole = torch.arange(35.0).reshape(5, 7)
    tiles = distribute_tensor(whole, mesh, [Shard(0), Shard(1)])
    rows = distribute_tensor(whole[:1].bfloat16(), mesh, [Shard(0), Replicate()])
    dcp.save({"tiles": tiles, "rows": rows, "epoch": 3}, checkpoint_id=OUT / "tiled")
    pair = init_device_mesh("cpu", (2, 2), mesh_dim_names=("outer", "inner"))["inner"]
    if rank < 2:
        state = {"columns": distribute_tensor(whole, pair, [Shard(1)]), "step": [1, 2]}
        dcp.save(state, checkpoint_id=OUT / "sharded", process_group=pair.get_group())
    dist.barrier()
    dist.destroy_process_group()


def write_folders() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        torch.multiprocessing.start_processes(
            write_distributed, (f"{scratch}/store",), 4, start_method="fork"
        )
        model, optimizer, _ = trained()
        states = dict(zip(["model", "optimizer"], get_state_dict(model, optimizer)))
        dcp.save(states, checkpoint_id=OUT / "named_slots", no_dist=True)
        for name in ["tiled", "sharded", "named_slots"]:
            dcp_to_torch_save(OUT / name, f"{scratch}/whole.pt")
            expect(name, torch.load(f"{scratch}/whole.pt", weights_only=False))


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    # A distributed checkpoint records the path that it was given.
    os.chdir(HERE)
    OUT = OUT.relative_to(HERE)
    for folder in OUT, EXPECTED:
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir()
    write_folders()
    write_tensors()
    write_objects()
    write_models()
    write_variants()
    write_oldest()
    write_trainer()
    write_arrays()
