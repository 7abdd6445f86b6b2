#!/usr/bin/env bash
# Everything that only a real GPU can show. The stages:
#
#   doctor         every kernel on every GPU
#   snapshots      the scenarios, against the snapshots that the CPU wrote
#   repeats        equal digests in three more runs: on all GPUs, on the first, and on all
#   against-cpu    the scenarios under a fresh seed, with --against cpu
#   memcheck, initcheck, racecheck, synccheck
#                  `doctor` under each tool of compute-sanitizer
#   timings        BatchNorm and a step of ResNet-18 beside cuDNN, or else `doctor --speed`. They
#                  fail nothing. The aim on an H100 is BatchNorm at 80% of a copy's bandwidth, and
#                  no slower than cuDNN
#   torch-one-gpu  one_gpu_resume with --against torch. PyTorch must run on a GPU
#   resume         a CUDA script with dropout, AMP and fused AdamW: sound, and without its
#                  generator, scaler or optimizer. It must run on a GPU
#   against-torch  the scenarios with --against torch. PyTorch takes the CPU for those with more
#                  replicas than there are GPUs. If that is all of them, the stage is inconclusive
#
# The last three need --python. A stage whose tool is absent is skipped by name, and one that runs
# out of time fails. summary.txt gives each stage's result, and the devices that it ran on.
set -euo pipefail

usage="usage: ci/gpu-nightly.sh [OPTION]...
  --binary PATH      a prebuilt replicheck; without it, one is built first
  --python PATH      an interpreter with PyTorch (default: \$TORCH_PYTHON)
  --scenarios PATH   a file or folder (default: the bundled ones)
  --shard I/N        run only this part of the scenarios
  --seed N           replay an earlier night (default: a fresh seed; for one of several shards,
                     today's date in UTC, so that all shards take the same)
  --out FOLDER       for logs, JUnit and HTML reports (default: target/gpu-nightly)
  --archive          leave only summary.txt and reports.tar.gz in that folder
  --seconds N        the limit for all stages together (default: 470)
  --rehearse         go on where the driver is an emulator; the exit status is still not 0
Exits with 0 if no stage failed, 1 if one did, 2 on bad usage, and 3 without a real GPU."

root=$(cd "$(dirname "$0")/.." && pwd)
target=${CARGO_TARGET_DIR:-$root/target}
binary='' python=${TORCH_PYTHON:-} scenarios=$root/scenarios shard=1/1
seed='' out=$target/gpu-nightly seconds=470 rehearse='' archive=''

stop() {
    echo "error: $2" >&2
    exit "$1"
}

while (($#)); do
    case $1 in
    -h | --help) echo "$usage" && exit ;;
    --rehearse | --archive) printf -v "${1#--}" yes ;;
    --binary | --python | --scenarios | --shard | --seed | --out | --seconds)
        [[ -n ${2:-} ]] || stop 2 "$1 needs a value"
        printf -v "${1#--}" %s "$2"
        shift
        ;;
    *) stop 2 "unknown argument $1"$'\n'"$usage" ;;
    esac
    shift
done
[[ $shard == 1/1 ]] || seed=${seed:-$(date -u +%Y%m%d)}
seed=${seed:-$((RANDOM << 15 | RANDOM))}
[[ $seed =~ ^[0-9]+$ ]] || stop 2 "--seed takes a whole number, not $seed"
[[ $seconds =~ ^[1-9][0-9]*$ ]] || stop 2 "--seconds takes a positive number, not $seconds"
[[ $shard =~ ^[0-9]+/[0-9]+$ ]] || stop 2 "--shard takes I/N, not $shard"
[[ -e $scenarios ]] || stop 2 "there is no $scenarios"
[[ -z $python ]] || command -v "$python" >/dev/null || stop 2 "$python cannot be run"
if [[ -z $binary ]]; then
    cargo build --release --locked --manifest-path "$root/Cargo.toml" --bin replicheck
    binary=$target/release/replicheck
fi
[[ -f $binary && -x $binary ]] || stop 2 "$binary cannot be run"
binary=$(realpath "$binary")
mkdir -p "$out"
rm -f "$out/summary.txt" "$out/reports.tar.gz"
reports=$out
if [[ -n $archive ]]; then
    reports=$(mktemp -d)
    # On any exit, so that a run which is cancelled keeps what it has.
    trap 'tar -czf "$out/reports.tar.gz" -C "$reports" . && rm -r "$reports"' EXIT
fi

SECONDS=0
summary=() failed=''

# record NAME RESULT [PLACE]: a stage passes only if it can say where it ran.
record() {
    local result=$2
    [[ $result != passed* || -n ${3:-} ]] || result='FAILED: its report names no device'
    summary+=("$(printf '%-20s %s' "$1" "$result")${3:+; ran on $3}")
    [[ $result != FAILED* ]] || failed=yes
}

# attempt NAME COMMAND...: keeps the output as NAME.log, and sets $status and $result.
# No stage gets more than half the time, so that one which hangs does not hide the others.
attempt() {
    local name=$1 start=$SECONDS left=$((seconds - SECONDS)) half=$(((seconds + 1) / 2))
    shift
    echo "== $name"
    status=124
    : >"$reports/$name.log"
    if ((left > 0)); then
        status=0
        timeout --kill-after=5 $((left < half ? left : half)) "$@" 2>&1 </dev/null |
            tee "$reports/$name.log" || status=$?
    fi
    case $status in
    0) result="passed in $((SECONDS - start)) s" ;;
    124) result="FAILED: out of time" ;;
    *) result="FAILED with status $status" ;;
    esac
}

# reported NAME ARGUMENT...: an attempt of replicheck's own, which leaves NAME.xml and NAME.html too.
reported() {
    : >"$reports/$1.xml"
    rm -f "$reports/$1.html"
    attempt "$1" "$binary" "${@:2}" --junit "$reports/$1.xml" --html "$reports/$1.html"
}

# places FILE EXPRESSION: the devices that a sed expression finds in a report, each once.
places() {
    sed -nE "$2" "$reports/$1" | sort -u | paste -sd, - | sed -E 's/,([^0-9 ])/, \1/g'
}

# The devices in the table that `doctor` prints.
doctor_places() {
    places "$1.log" 's/^ *(cuda:[0-9]+ \(.*\))  +(gpu|emulator)  .*/\1/p'
}

scenario_places() {
    places "$1.xml" 's/.*<property name="device" value="([^"]+)".*/\1/p'
}

# doctor_stage NAME COMMAND...: a command that runs `doctor`.
doctor_stage() {
    attempt "$@"
    record "$1" "$result" "$(doctor_places "$1")"
}

# scenario_stage NAME ARGUMENT...
scenario_stage() {
    reported "$@" --device cuda
    record "$1" "$result" "$(scenario_places "$1")"
}

# torch_stage NAME RESULT ARGUMENT...: it has that result if all agrees, but PyTorch used no GPU.
torch_stage() {
    local name=$1 on_cpu=$2 runs on_gpu
    reported "$name" "${@:3}" --device cuda --against torch --python "$python"
    runs=$(grep -c '<testsuite ' "$reports/$name.xml" || true)
    on_gpu=$(grep -c '<testcase .* every step with torch .* with NCCL' "$reports/$name.xml" || true)
    ((status != 0 || on_gpu > 0)) || result=$on_cpu
    record "$name" "$result; PyTorch used a GPU in $on_gpu of $runs runs" "$(scenario_places "$name")"
}

sanitize() {
    local tool flags
    for tool in memcheck initcheck racecheck synccheck; do
        if ! command -v compute-sanitizer >/dev/null; then
            record $tool "skipped: compute-sanitizer is not on the PATH"
            continue
        fi
        flags=(--tool "$tool" --error-exitcode 1 --target-processes application-only)
        # Our memory is taken and freed in a stream's order, which memcheck ignores by default.
        [[ $tool != memcheck ]] || flags+=(--track-stream-ordered-races all)
        doctor_stage $tool compute-sanitizer "${flags[@]}" "$binary" doctor --device cuda
    done
}

timings() {
    if [[ -n $torch_gpu ]] && "$python" -c 'import tomllib' 2>/dev/null; then
        attempt timings env PYTHONPATH="$root/benchmarks${PYTHONPATH:+:$PYTHONPATH}" \
            "$python" "$root/ci/gpu_timings.py" "$binary"
        record timings "$result" "$(places timings.log 's/^(cuda:.*), PyTorch .*/\1/p')"
    else
        doctor_stage timings "$binary" doctor --device cuda --speed
        record cudnn "skipped: no --python 3.11 or newer with PyTorch for CUDA"
    fi
}

pytorch() {
    local no_gpu='FAILED: PyTorch ran only on the CPU' device=cpu
    # A shard may hold no scenario that fits this machine's GPUs, so every shard runs this one.
    torch_stage torch-one-gpu "$no_gpu" scenario "$root/scenarios/one_gpu_resume.toml"
    [[ -z $torch_gpu ]] || device=cuda
    attempt resume bash "$root/ci/check-resume.sh" "$binary" "$python" $device
    [[ $status != 0 || -n $torch_gpu ]] || result=$no_gpu
    record resume "$result" "${torch_gpu:-the CPU}"
    torch_stage against-torch 'inconclusive: it agrees with PyTorch on the CPU' "${run[@]}"
}

# finish STATUS
finish() {
    printf '%s\n' "== summary: seed $seed, shard $shard, $SECONDS s" "${summary[@]}" |
        tee "$out/summary.txt"
    exit "$1"
}

echo "seed $seed: --seed $seed replays this run"
reported doctor doctor --device cuda ${python:+--python "$python"}
record doctor "$result" "$(doctor_places doctor)"
absent="no NVIDIA driver was found|the NVIDIA driver shows no GPU|the toolkit's stub"
emulated=$(grep -c emulator "$reports/doctor.log" || true)
if ((status == 3)) && ! grep -qE "$absent" "$reports/doctor.log"; then
    record gpu "FAILED: the other stages cannot start"$'\n'"$(sed 's/^/    /' "$reports/doctor.log")"
    finish 1
elif ((status == 3)) || [[ $emulated != 0 && -z $rehearse ]]; then
    record gpu "FAILED: there is no real GPU"
    finish 3
fi

run=(scenario "$scenarios" --shard "$shard")
scenario_stage snapshots "${run[@]}"
attempt repeats bash "$root/ci/same-digests.sh" "$binary" "${run[@]}"
record repeats "$result" "$(places repeats.log 's/^digests on .*, from (.*)/\1/p')"
scenario_stage against-cpu "${run[@]}" --seed "$seed" --against cpu
sanitize
name_gpu='import torch; print(f"cuda:0 ({torch.cuda.get_device_name(0)})")' torch_gpu=''
[[ -z $python ]] || torch_gpu=$(timeout 60 "$python" -c "$name_gpu" 2>/dev/null) || true
timings
if [[ -n $python ]]; then
    pytorch
else
    for name in torch-one-gpu resume against-torch; do
        record $name "skipped: no --python with PyTorch"
    done
fi

((emulated == 0)) || summary+=("This was a rehearsal on an emulator: there is no real GPU.")
[[ -z $failed ]] || finish 1
finish $((emulated == 0 ? 0 : 3))
