#!/usr/bin/env bash
# Builds the wheel, installs it into an environment that install-tools.sh made, and tests it there.
# The wheel holds the program that `cargo test` has compiled already.
#
#   ci/check-wheel.sh target/tools/wheel
set -euo pipefail

environment=$(realpath "${1:?usage: ci/check-wheel.sh ENVIRONMENT}")
cd "$(dirname "$0")/.."
built=$(mktemp -d)
trap 'rm -rf "$built"' EXIT

# The tests turn on more features of some dependencies, so maturin's own `cargo rustc` would compile
# most of the program again. This `cargo` answers that call with the tests' build.
cat >"$built/cargo" <<'END'
#!/usr/bin/env bash
set -euo pipefail
[[ $1 == rustc ]] || exec cargo "$@"
cargo test --locked --no-run --test bundled --message-format json-render-diagnostics | grep -F '"kind":["bin"]'
END
chmod +x "$built/cargo"
CARGO=$built/cargo "$environment/bin/maturin" build --quiet --profile dev --compression-method stored --out "$built"
"$environment/bin/pip" install --quiet --disable-pip-version-check --no-index --force-reinstall "$built"/*.whl
# Without PyTorch its tests would be skipped.
"$environment/bin/python" -c 'import torch'
"$environment/bin/pytest" --quiet
