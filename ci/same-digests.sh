#!/usr/bin/env bash
# Runs scenarios on all GPUs, on the first, and on all again, and fails unless the digests agree.
# Unlike a snapshot, this also covers the scenarios that keep none.
#
#   ci/same-digests.sh target/release/replicheck scenario scenarios
set -euo pipefail

first=''
for device in cuda cuda:0 cuda; do
    if ! report=$("$@" --device $device --json) ||
        ! digests=$(grep -E '^ {6}"(name|digest)":' <<<"$report"); then
        echo "the run on $device failed"
        exit 1
    fi
    first=${first:-$digests}
    if ! diff --unified=1 <(echo "$first") <(echo "$digests"); then
        echo "the run on $device differs from the first"
        exit 1
    fi
    place=$(sed -nE 's/^ {6}"device": "(.*)",$/\1/p' <<<"$report" | sort -u)
    echo "digests on $device: $(grep -c '"digest"' <<<"$digests"), from $place"
done
