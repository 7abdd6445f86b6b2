#!/usr/bin/env bash
# Runs `replicheck resume` on resumable_training.py. The sound script must resume exactly, and each
# faulty one must fail with its own cause and no other. On `cuda` the script never falls back.
#
#   ci/check-resume.sh target/release/replicheck python3 cuda
set -euo pipefail

usage="usage: ci/check-resume.sh BINARY PYTHON cuda|cpu"
binary=${1:?$usage} python=${2:?$usage} device=${3:?$usage}
failed=0

for forgotten in '' rng scaler optimizer; do
    status=0
    report=$("$binary" resume --json --exact --checkpoint '{out}/last.pt' \
        --resume-args '--resume {checkpoint}' -- "$python" "$(dirname "$0")/resumable_training.py" \
        '{out}' --device "$device" ${forgotten:+--forget "$forgotten"}) || status=$?
    causes=$(tr -d ' \n' <<<"$report" | grep -o '"causes":\[[^]]*]' | sort -u || true)
    found="status $status, $causes" expected='status 0, "causes":[]'
    [[ -z $forgotten ]] || expected="status 1, \"causes\":[\"$forgotten-not-restored\"]"
    echo "on $device, forgetting ${forgotten:-nothing}: $found"
    if [[ $found != "$expected" ]]; then
        printf '%s\n' "expected $expected. The report:" "$report"
        failed=1
    fi
done
exit $failed
