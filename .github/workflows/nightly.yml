name: nightly

on:
  schedule:
    - cron: "17 2 * * *"
  workflow_dispatch:
    inputs:
      seed:
        description: The seed of an earlier night, to replay it
        required: false

permissions:
  contents: read

jobs:
  # docs/contributing.md says what the runner needs. With no real GPU the script fails.
  gpu:
    strategy:
      fail-fast: false
      matrix:
        shard: [1, 2]
    runs-on: [self-hosted, linux, gpu]
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v5
      - name: Install the newest PyTorch that the driver can run, so that a change in its behaviour shows
        # From 2.11 on, PyTorch's default wheels are for CUDA 13, which needs driver 580.
        run: |
          driver=$(nvidia-smi --query-gpu=driver_version --format=csv,noheader --id=0)
          torch=torch
          if ((${driver%%.*} < 580)); then torch='torch<2.11'; fi
          python3 -m venv "$RUNNER_TEMP/torch"
          "$RUNNER_TEMP/torch/bin/pip" install --quiet "$torch" numpy safetensors
      - name: Snapshots, a fresh seed against the CPU, and PyTorch
        env:
          # The run's id is new each night, and the same in every shard.
          SEED: ${{ inputs.seed || github.run_id }}
          SHARD: ${{ matrix.shard }}/${{ strategy.job-total }}
        run: >-
          ci/gpu-nightly.sh --shard "$SHARD" --seed "$SEED" --seconds 2400 --out reports --archive
          --python "$RUNNER_TEMP/torch/bin/python"
      - name: Show the summary, which names the seed
        if: always()
        run: sed 's/^/    /' reports/summary.txt >>"$GITHUB_STEP_SUMMARY"
      - uses: actions/upload-artifact@v7
        if: always()
        with:
          name: reports-${{ matrix.shard }}
          path: reports

  # The slow `resume` and `import` cases, and those of other trainers, on the newest releases of their packages.
  trainers:
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.13"
      - run: rustup toolchain install 1.95.0 --profile minimal && rustup default 1.95.0
      - run: pip install --quiet torch numpy lightning 'transformers[torch]' accelerate peft deepspeed
      - run: TORCH_PYTHON=$(command -v python) cargo test --locked --test resume --test import -- --ignored
      - run: TORCH_PYTHON=$(command -v python) cargo test --locked --test cuda nightly_with_pytorch

  # The probe runs in the user's Python. Its own tests run on an old and a middle version too.
  versions:
    strategy:
      fail-fast: false
      matrix:
        include:
          - { python: "3.9", packages: "torch==2.0.* numpy==1.*" }
          - { python: "3.12", packages: "torch==2.5.* numpy" }
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: ${{ matrix.python }}
      - run: rustup toolchain install 1.95.0 --profile minimal && rustup default 1.95.0
      - run: pip install --quiet ${{ matrix.packages }}
      - run: TORCH_PYTHON=$(command -v python) cargo test --locked --test resume probe

  fuzz:
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v5
      - run: rustup toolchain install 1.95.0 --profile minimal && rustup default 1.95.0
      - run: cargo install --locked cargo-fuzz
      - name: Fuzz each reader for a minute
        run: fuzz/run.py --seconds 60
      - name: Keep the inputs that failed
        uses: actions/upload-artifact@v7
        if: failure()
        with:
          name: fuzz-failures
          path: fuzz/artifacts
