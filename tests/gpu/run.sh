#!/usr/bin/env bash
# Tests and times Graft's GPU plugins on this machine, in under 8 minutes, and writes one report.
#
#   run.sh [--quick] [FOLDER]
#
# The report is FOLDER/report.txt (default: gpu-report), and failing cases are saved beside it.
# --quick runs a token of each stage, with lax limits.
# PYTHON names the interpreter that has PyTorch (default: python3).
# The exit status is 0 if no stage failed, 1 if one did, and 2 for bad usage.
set -uo pipefail
here=$(cd "$(dirname "$0")" && pwd)
python=${PYTHON:-python3}

# The most that each group of stages may take, in seconds: 440 in all.
SETUP_LIMIT=10 CONFORM_LIMIT=130 SANITIZER_LIMIT=60 LOSS_LIMIT=15 GRAPH_LIMIT=15 RACE_LIMIT=195

conform=() subset=(--cases 100 --max-flops 2e6 --timeout 50) race=() size=720 seconds=0.3
graphs=(upscale modconv_f16)
if [ "${1-}" = --quick ]; then
    shift
    conform=(--op convert --cases 4 --max-flops 1e4) subset=("${conform[@]}") race=(--quick)
    size=8 seconds=0 graphs=(upscale)
    SETUP_LIMIT=300 CONFORM_LIMIT=300 SANITIZER_LIMIT=300 LOSS_LIMIT=300 GRAPH_LIMIT=300
fi
if [ $# -gt 1 ] || [[ ${1-} == -* ]]; then
    echo "usage: run.sh [--quick] [FOLDER]" >&2
    exit 2
fi
out=${1:-gpu-report}
mkdir -p -- "$out" && work=$(mktemp -d) || exit 2
trap 'rm -rf "$work"' EXIT
export LD_LIBRARY_PATH=$here/lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}
unset GRAFT_PLUGIN_PATH
graft=$here/bin/graft probe=$here/bin/gpu_probe
stages=()

record() {
    printf '%-8s %s%s\n' "$2" "$1" "$3" | tee "$work/$1.result"
}

run_stage() {
    local name=$1 limit=$2 start=$SECONDS
    shift 2
    timeout --kill-after=2 "$limit" "$@" >"$work/$name.log" 2>&1 </dev/null
    case $? in
    0) record "$name" passed " ($((SECONDS - start)) s)" ;;
    77) record "$name" skipped ": $(tail -n 1 "$work/$name.log")" ;;
    124 | 137) record "$name" FAILED ": stopped after $((SECONDS - start)) s" ;;
    *) record "$name" FAILED ": exit status $?" ;;
    esac
}

# start NAME LIMIT COMMAND...: begins a stage, which runs beside the others until `wait`.
start() {
    stages+=("$1")
    run_stage "$@" &
}

skip() {
    stages+=("$1")
    record "$1" skipped ": $2"
}

# Where the system has no cuDNN 9, PyTorch's packages may.
find_cudnn() {
    local folders
    timeout $SETUP_LIMIT "$graft" plugins >"$work/plugins.txt" 2>&1
    grep -Eq 'cuDNN 9 is (missing|incomplete)' "$work/plugins.txt" || return 0
    folders=$("$python" -c '
import glob, sys
patterns = [p + s for p in sys.path for s in ("/nvidia/*/lib", "/torch/lib") if p]
print(":".join(folder for pattern in patterns for folder in glob.glob(pattern)))' 2>/dev/null)
    [ -z "$folders" ] || LD_LIBRARY_PATH=$here/lib:$folders:$LD_LIBRARY_PATH
}

# A withdrawn kernel's nodes go to another, so no later stage would notice it.
# shellcheck disable=SC2016 # the inner shell expands these
LIST_PLUGINS='listing=$("$0" plugins) && echo "$listing" && [[ $listing != *withdrawn* ]]'

write_report() {
    local name
    echo "Graft on a GPU, $(date -u '+%Y-%m-%d %H:%M UTC'), in $SECONDS s${race:+ (quick)}"
    timeout 2 nvidia-smi --query-gpu=name,driver_version --format=csv,noheader 2>/dev/null
    echo
    for name in "${stages[@]}"; do cat "$work/$name.result"; done
    for name in "${stages[@]}"; do
        [ ! -e "$work/$name.log" ] || { printf '\n==== %s\n' "$name" && cat "$work/$name.log"; }
    done
}

find_cudnn
sanitizer=$(PATH=$PATH:${CUDA_HOME:-/usr/local/cuda}/bin command -v compute-sanitizer)
# Importing them could take long on a cold machine, so this only looks for them.
lacking=$("$python" -c '
from importlib.util import find_spec
print(*(name for name in ("torch", "torchvision", "onnx") if not find_spec(name)))' 2>/dev/null) ||
    lacking="a working interpreter"

# Correctness. These stages share the GPU; meanwhile the CPU exports the workloads.
start "plugins" $CONFORM_LIMIT bash -c "$LIST_PLUGINS" "$graft"
for plugin in cuda_native cudnn; do
    start "conform $plugin" $CONFORM_LIMIT \
        "$graft" conform $plugin --save "$out/failures" "${conform[@]}"
done
if [ -z "$lacking" ]; then
    start "export" $CONFORM_LIMIT "$python" -B "$here/race.py" export "$work/models" "${race[@]}"
fi
wait

# cuDNN makes CUDA calls that are meant to fail, so only faults in kernels count.
for check in "memcheck cuda_native" "racecheck cuda_native" "synccheck cuda_native" \
    "memcheck cudnn"; do
    if [ -z "$sanitizer" ]; then
        skip "$check" "compute-sanitizer is missing"
        continue
    fi
    start "$check" $SANITIZER_LIMIT "$sanitizer" --tool "${check% *}" --target-processes all \
        --report-api-errors no --error-exitcode 1 \
        "$graft" conform "${check#* }" --save "$out/failures" "${subset[@]}"
done
wait

start "lost device" $LOSS_LIMIT "$probe" lose "$here/graphs/upscale.json" 8
wait

# Speed. These have the GPU to themselves.
for graph in "${graphs[@]}"; do
    start "time $graph" $GRAPH_LIMIT \
        "$probe" time "$here/graphs/$graph.json" $size f16 $seconds default cuda_native
    wait
done
if [ -z "$lacking" ]; then
    start "workloads beside PyTorch" $RACE_LIMIT \
        "$python" -B "$here/race.py" run "$work/models" --probe "$probe" "${race[@]}"
    wait
else
    skip "workloads beside PyTorch" "PYTHON=$python lacks $lacking"
fi

write_report >"$out/report.txt"
echo "The report is $out/report.txt"
! grep -q '^FAILED' "$work"/*.result
