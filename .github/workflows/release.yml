name: release

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  # A wheel holds a program and no extension module, so one serves every version of Python.
  wheel:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-24.04, ubuntu-24.04-arm, macos-15, macos-15-intel, windows-2025]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 45
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.13"
      - uses: PyO3/maturin-action@v1
        with:
          maturin-version: v1.17.0
          rust-toolchain: 1.95.0
          # On Linux it builds in a container with glibc 2.17, for old clusters.
          manylinux: "2014"
          args: --release --strip --out dist
      - name: Test the wheel, which must give the bits of the snapshots
        run: |
          python -m pip install --quiet dist/*.whl pytest numpy pyyaml markdown-it-py
          python -m pytest --replicheck scenarios
      - uses: actions/upload-artifact@v7
        with:
          name: dist-${{ matrix.os }}
          path: dist

  source:
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v5
        with:
          fetch-depth: 0
      - uses: actions/setup-python@v6
        with:
          python-version: "3.9"
      - run: rustup toolchain install 1.95.0 --profile minimal && rustup default 1.95.0
      - run: pip install --quiet maturin==1.17.0 uv pytest numpy pyyaml markdown-it-py
      - name: Install the sdist, and test it on an old Python
        run: |
          maturin sdist --out dist
          pip install dist/*.tar.gz
          pytest
      - name: Run it from a git address
        run: uvx --from "git+file://$PWD@$GITHUB_SHA" replicheck scenario scenarios
      - name: The tag must name the version
        if: github.ref_type == 'tag'
        run: test "$(replicheck --version)" = "replicheck ${GITHUB_REF_NAME#v}"
      - uses: actions/upload-artifact@v7
        with:
          name: dist-source
          path: dist

  publish:
    if: github.ref_type == 'tag'
    needs: [wheel, source]
    runs-on: ubuntu-24.04
    environment: pypi
    permissions:
      id-token: write
    steps:
      - uses: actions/download-artifact@v7
        with:
          pattern: dist-*
          merge-multiple: true
          path: dist
      - uses: pypa/gh-action-pypi-publish@release/v1
