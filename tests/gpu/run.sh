#!/usr/bin/env bash
# Tests and times Graft's GPU plugins on this machine. The verdict on correctness comes within 5
# minutes, and the timings within 8.
#
#   run.sh [--quick] [FOLDER]
#
# FOLDER (default: gpu-report) gets report.txt, and gpu-report.tar.gz with the report, the pictures
# and the failing cases. Both are renewed every second, so a run that is killed leaves all it found.
# --quick runs a token of each stage.
# PYTHON names the interpreter that has PyTorch (default: python3).
# The exit status is 0 if no stage failed, 1 if one did, and 2 for bad usage.
set -uo pipefail
here=$(cd "$(dirname "$0")" && pwd)
python=${PYTHON:-python3}

# When each group of stages must be over, in seconds from the start.
RESULTS_BY=200 SANITIZERS_BY=275 CORRECTNESS_BY=292 TIMINGS_BY=470
# The most that one command may take.
SETUP_LIMIT=10 GRAPH_LIMIT=30
MAX_ARCHIVE_BYTES=16000000

conform=() subset=(--cases 100 --max-flops 2e6 --timeout 50) race=() size=720 seconds=0.3
graphs=(upscale modconv_f16) pause=1
if [ "${1-}" = --quick ]; then
    shift
    conform=(--op convert --cases 4 --max-flops 1e4) subset=("${conform[@]}") race=(--quick)
    size=8 seconds=0 graphs=(upscale) pause=0.2 GRAPH_LIMIT=150
fi
if [ $# -gt 1 ] || [[ ${1-} == -* ]]; then
    echo "usage: run.sh [--quick] [FOLDER]" >&2
    exit 2
fi
out=${1:-gpu-report}
mkdir -p -- "$out" && work=$(mktemp -d) || exit 2
trap 'rm -rf "$work"' EXIT
kept=$work/gpu-report
mkdir "$kept"
export LD_LIBRARY_PATH=$here/lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}
unset GRAFT_PLUGIN_PATH
export here work kept graft=$here/bin/graft probe=$here/bin/gpu_probe
stages=()
declare -A verdicts=([Correctness]=unfinished [Speed]=unfinished)

# ---- The report ----

write_report() {
    local name
    echo "Graft on a GPU, $(date -u '+%Y-%m-%d %H:%M UTC'), after $SECONDS s${race:+ (quick)}"
    printf '%s\n' "$gpu" "Correctness: ${verdicts[Correctness]}" "Speed: ${verdicts[Speed]}" ""
    for name in "${stages[@]}"; do
        cat "$work/$name.result" 2>/dev/null || echo "running  $name"
    done
    for name in "${stages[@]}"; do
        [ ! -s "$work/$name.log" ] ||
            { printf '\n==== %s\n' "$name" && tail -c 200000 "$work/$name.log"; }
    done
}

archive() {
    tar -cz -C "$work" "$@" gpu-report >"$out/unfinished" 2>/dev/null
}

# Each file is replaced in one step, so that a kill never leaves half of one.
publish() {
    write_report >"$kept/report.txt"
    archive
    [ "$(wc -c <"$out/unfinished")" -le $MAX_ARCHIVE_BYTES ] || archive --exclude=failures
    mv -- "$out/unfinished" "$out/gpu-report.tar.gz"
    cp -- "$kept/report.txt" "$out/unfinished" && mv -- "$out/unfinished" "$out/report.txt"
}

# judge SUBJECT: gives the verdict on the stages since the last one.
judged=0
judge() {
    local name failed=0 skipped=0
    for name in "${stages[@]:judged}"; do
        case $(cat "$work/$name.result") in
        passed*) ;;
        skipped*) skipped=$((skipped + 1)) ;;
        *) failed=$((failed + 1)) ;;
        esac
    done
    verdicts[$1]=passed
    [ $failed = 0 ] || verdicts[$1]=FAILED
    verdicts[$1]+=" after $SECONDS s: of $((${#stages[@]} - judged)) stages, $failed failed"
    verdicts[$1]+=" and $skipped could not run"
    judged=${#stages[@]}
    echo "$1: ${verdicts[$1]}"
    publish
}

# ---- Running stages ----

record() {
    printf '%-8s %s%s\n' "$2" "$1" "$3" | tee "$work/$1.result"
}

run_stage() {
    local name=$1 start=$SECONDS limit=$(($2 - SECONDS))
    shift 2
    timeout --kill-after=2 $((limit > 0 ? limit : 1)) bash -o pipefail -c '"$@"' "$name" "$@" \
        >"$work/$name.log" 2>&1 </dev/null &
    trap 'kill $!' TERM
    wait $!
    case $? in
    0) record "$name" passed " ($((SECONDS - start)) s)" ;;
    77) record "$name" skipped ": $(tail -n 1 "$work/$name.log")" ;;
    124 | 137 | 143) record "$name" FAILED ": stopped after $((SECONDS - start)) s" ;;
    *) record "$name" FAILED ": exit status $?" ;;
    esac
}

# start NAME DEADLINE COMMAND...: begins a stage, which runs beside the others until `finish`.
start() {
    stages+=("$1")
    run_stage "$@" &
}

finish() {
    while [ -n "$(jobs -pr)" ]; do
        publish
        sleep $pause
    done
}

skip() {
    stages+=("$1")
    record "$1" skipped ": $2"
}

# ---- Stages of more than one command ----

# A withdrawn kernel's nodes go to another, so no later stage would notice it.
list_plugins() {
    local listing
    listing=$("$graft" plugins) && echo "$listing" && [[ $listing != *withdrawn* ]]
}

# upscale_photo BACKEND OPTION...: the backend is the only one, so no node can go elsewhere.
upscale_photo() {
    "$graft" run "$here/graphs/upscale.json" --in "$here/graphs/photo.png" --backends "$@"
}

check_photo() {
    local precision option result status=0
    upscale_photo cpu_ref --out "$work/$1-expected.npy" || return
    for precision in f32 f16; do
        option=() result=$1-$precision
        [ $precision = f32 ] || option=(--precision "$precision")
        echo "In $precision:"
        upscale_photo "$1" "${option[@]}" --out "$work/$result.npy" &&
            "$probe" compare "$work/$result.npy" "$work/$1-expected.npy" $precision &&
            upscale_photo "$1" "${option[@]}" --out "$kept/photo-$result.png" || status=1
    done
    return $status
}

# sanitize SANITIZER TOOL COMMAND...: cuDNN makes CUDA calls that are meant to fail, so only faults
# in kernels count. Some sandboxes keep the sanitizer from the GPU.
sanitize() {
    local log=$work/sanitizer.$$
    "$1" --tool "$2" --target-processes all --report-api-errors no --error-exitcode 1 "${@:3}" \
        2>&1 | tee "$log" && return
    grep -q 'Device not supported' "$log" || return 1
    echo "compute-sanitizer does not support this device"
    return 77
}

export -f list_plugins upscale_photo check_photo sanitize

# ---- Setting up ----

# Where the system has no cuDNN 9, PyTorch's packages may.
find_cudnn() {
    local folders
    timeout $((3 * SETUP_LIMIT)) "$graft" plugins >"$work/plugins.txt" 2>&1
    grep -Eq 'cuDNN 9 is (missing|incomplete)' "$work/plugins.txt" || return 0
    folders=$(timeout $SETUP_LIMIT "$python" -c '
import glob, sys
patterns = [p + s for p in sys.path for s in ("/nvidia/*/lib", "/torch/lib") if p]
print(":".join(folder for pattern in patterns for folder in glob.glob(pattern)))' 2>/dev/null)
    [ -z "$folders" ] || LD_LIBRARY_PATH=$here/lib:$folders:$LD_LIBRARY_PATH
}

gpu=$(timeout $SETUP_LIMIT nvidia-smi --query-gpu=name,driver_version --format=csv,noheader \
    2>/dev/null) || gpu="nvidia-smi names no GPU"
trap 'jobs -pr >"$work/jobs"; xargs -r kill <"$work/jobs"; wait; publish; exit 1' TERM INT HUP
publish
find_cudnn
sanitizer=$(PATH=$PATH:${CUDA_HOME:-/usr/local/cuda}/bin command -v compute-sanitizer)
# Importing them could take long on a cold machine, so this only looks for them.
lacking=$(timeout $SETUP_LIMIT "$python" -c '
from importlib.util import find_spec
print(*(name for name in ("torch", "torchvision", "onnx") if not find_spec(name)))' 2>/dev/null) ||
    lacking="a working interpreter"

# ---- Correctness: these stages share the GPU ----

start "plugins" $RESULTS_BY list_plugins
for plugin in cuda_native cudnn cpu_simd; do
    start "conform $plugin" $RESULTS_BY \
        "$graft" conform $plugin --save "$kept/failures" "${conform[@]}"
done
for plugin in cuda_native cudnn; do
    start "photo $plugin" $RESULTS_BY check_photo $plugin
    start "NaN and infinity $plugin" $RESULTS_BY "$here/bin/gpu_not_finite" $plugin
done
start "beside the host" $RESULTS_BY "$probe" guest "$here/graphs/upscale.json" 8
# Meanwhile the CPU exports the workloads, which counts towards the verdict on speed.
if [ -z "$lacking" ]; then
    run_stage export $RESULTS_BY "$python" -B "$here/race.py" export "$work/models" "${race[@]}" &
fi
finish

for check in "memcheck cuda_native" "racecheck cuda_native" "synccheck cuda_native" \
    "memcheck cudnn"; do
    if [ -z "$sanitizer" ]; then
        skip "$check" "compute-sanitizer is missing"
        continue
    fi
    start "$check" $SANITIZERS_BY sanitize "$sanitizer" "${check% *}" \
        "$graft" conform "${check#* }" --save "$kept/failures" "${subset[@]}"
done
finish

start "lost device" $CORRECTNESS_BY "$probe" lose "$here/graphs/upscale.json" 8
finish
judge Correctness

# ---- Speed: each of these has the GPU to itself ----

for graph in "${graphs[@]}"; do
    start "time $graph" $((SECONDS + GRAPH_LIMIT)) \
        "$probe" time "$here/graphs/$graph.json" $size f16 $seconds default cuda_native
    finish
done
if [ -z "$lacking" ]; then
    stages+=(export)
    start "workloads beside PyTorch" $TIMINGS_BY \
        "$python" -B "$here/race.py" run "$work/models" --probe "$probe" "${race[@]}"
    finish
else
    skip "workloads beside PyTorch" "PYTHON=$python lacks $lacking"
fi
judge Speed

echo "The report is $out/report.txt, and $out/gpu-report.tar.gz has it all"
[[ ${verdicts[*]} != *FAILED* ]]
