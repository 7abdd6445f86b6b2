#!/usr/bin/env bash
# Installs the linters, PyTorch for the CPU and MXNet, as FOLDER/lint, FOLDER/torch and FOLDER/mxnet.
# FOLDER/wheel sees that PyTorch, and has what builds and tests the wheel.
# It needs micromamba and Python 3.11, the newest for which MXNet's NumPy is built.
#
#   ci/install-tools.sh FOLDER
set -euo pipefail

mkdir -p "${1:?usage: ci/install-tools.sh FOLDER}"
folder=$(realpath "$1")
cmp -s "$0" "$folder/installed-by.sh" && exit

conda() {
    rm -rf "${folder:?}/$1"
    micromamba create --yes --quiet --override-channels --channel conda-forge --prefix "$folder/$1" "${@:2}"
}

conda lint ruff=0.16.9 mypy=2.3.0 shellcheck=0.11.0 actionlint=1.7.12
conda torch pytorch-cpu=2.14.1 numpy safetensors
"$folder/torch/bin/python" -m venv --clear --system-site-packages "$folder/wheel"
"$folder/wheel/bin/pip" install --quiet --disable-pip-version-check maturin==1.17.0 pytest==9.2.0 pyyaml markdown-it-py
python3 -m venv --clear "$folder/mxnet"
"$folder/mxnet/bin/pip" install --quiet --disable-pip-version-check mxnet==1.9.1 'numpy<1.24' safetensors==0.4.5
cp "$0" "$folder/installed-by.sh"
