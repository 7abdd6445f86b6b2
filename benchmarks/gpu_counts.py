"""The launches, host syncs and peer copies in a step of ResNet-18, counted with no GPU.

usage: ci/with-stand-in.sh python3 benchmarks/gpu_counts.py REPLICHECK
"""

from __future__ import annotations

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

SCENARIO = Path(__file__).with_name("resnet18.toml")


def count(program: str, gpus: int, steps: int) -> dict[str, int]:
    """The stand-in driver's counts for a whole run."""
    text = SCENARIO.read_text().replace("gpus = 1", f"gpus = {gpus}")
    with tempfile.TemporaryDirectory() as folder:
        scenario, counts = Path(folder, SCENARIO.name), Path(folder, "counts.json")
        scenario.write_text(text.replace("steps = 10", f"steps = {steps}"))
        settings = {"DEVICES": gpus, "COUNT_ONLY": "true", "COUNTS": counts}
        env = os.environ | {f"STAND_IN_{name}": str(value) for name, value in settings.items()}
        command = [program, "scenario", str(scenario), "--device", "cuda"]
        subprocess.run(command, env=env, stdout=subprocess.DEVNULL, check=True)
        totals: dict[str, int] = json.loads(counts.read_text())
        return totals


def main(program: str) -> None:
    for gpus in (1, 4):
        # The first step also uploads the model and the data.
        one, two = count(program, gpus, 1), count(program, gpus, 2)
        print(json.dumps({"gpus": gpus} | {name: two[name] - one[name] for name in one}))


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(sys.argv[1])
