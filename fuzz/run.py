#!/usr/bin/env python3
"""Fuzzes each reader in turn, from the fixtures of the tests. Needs cargo-fuzz."""

import argparse
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

HERE = Path(__file__).resolve().parent
FIXTURES = HERE.parent / "harness/tests/files/fixtures"
SEEDS = {
    "distributed": ["sharded/.metadata"],
    "graph": ["../../scenario/released/graph1/model.json"],
    "gzip": [],
    "index": ["indexed/*.json"],
    "json": ["*/*.json"],
    "mxnet": ["*.params"],
    "npy": ["*.npy"],
    "pickle": ["*.pkl"],
    "safetensors": ["*/*.safetensors", "../expected/dtypes.*"],
    "sliced": ["shards/safetensors/*"],
    "tar": [],
    "torch_legacy": ["*_legacy.pt"],
    "torch_pickle": ["*.pt", "*.ckpt", "shards/*/rank1.pt"],
    "torch_tar": ["oldest.pt"],
    # In the order of the target's own list.
    "zero": [
        f"shards/zero{stage}/{name}_states.pt"
        for stage, model in [(1, "mp_rank_00"), (3, "zero_pp_rank_0_mp_rank_00")]
        for name in [f"{model}_model", "zero_pp_rank_0_mp_rank_00_optim"]
    ],
    "zip": ["*.npz", "bare.pt", "big_endian.pt", "scripted.pt", "zip64.pt"],
}
# The targets that are also given folders, with the format to pack them in.
ARCHIVES = {"gzip": "gztar", "tar": "tar", "zip": "zip"}


def seed(target: str) -> None:
    corpus = HERE / "corpus" / target
    corpus.mkdir(parents=True, exist_ok=True)
    for folder in ["indexed", "sharded", "trainer"] if target in ARCHIVES else []:
        shutil.make_archive(str(corpus / folder), ARCHIVES[target], FIXTURES, folder)
    paths = (path for pattern in SEEDS[target] for path in FIXTURES.glob(pattern))
    for index, path in enumerate(paths):
        if target not in ("torch_pickle", "zero"):
            (corpus / path.name).write_bytes(path.read_bytes())
        elif zipfile.is_zipfile(path):
            with zipfile.ZipFile(path) as archive:
                pickle = next(name for name in archive.namelist() if name.endswith("/data.pkl"))
                data = (bytes([index]) if target == "zero" else b"") + archive.read(pickle)
                (corpus / f"{path.parent.name}-{path.name}").write_bytes(data)


def survives(target: str, seconds: int) -> bool:
    seed(target)
    # The readers have no unsafe code, and without a sanitizer the stable compiler will do.
    command = f"cargo fuzz run --sanitizer none --codegen-units 16 {target} --".split()
    limits = [f"-max_total_time={seconds}", "-timeout=60", "-rss_limit_mb=1024"]
    return subprocess.call([*command, *limits, "-print_final_stats=1"], cwd=HERE.parent) == 0


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("targets", nargs="*", default=list(SEEDS), help=", ".join(SEEDS))
    parser.add_argument("--seconds", type=int, default=120, help="for each target")
    options = parser.parse_args()
    if unknown := set(options.targets) - set(SEEDS):
        parser.error(f"no such target: {', '.join(unknown)}")
    failed = [target for target in options.targets if not survives(target, options.seconds)]
    sys.exit(f"failed: {', '.join(failed)}" if failed else 0)
