#!/usr/bin/env bash
# Tests and times Graft's GPU plugins on this machine. The verdict on correctness comes within 5
# minutes, and the timings within 10.
#
#   run.sh [--quick] [FOLDER]
#
# FOLDER (default: gpu-report) gets report.txt, and gpu-report.tar.gz with the report, the pictures
# and the failing cases. Both are renewed every second, so a run that is killed leaves all it found.
# --quick runs a token of each stage.
# PYTHON names the interpreter that has PyTorch (default: python3). Where it lacks ncnn and pnnx,
# they are taken from wheels/ beside this script.
# The exit status is 0 if no stage failed, 1 if one did, and 2 for bad usage.
set -uo pipefail
here=$(cd "$(dirname "$0")" && pwd)
python=${PYTHON:-python3}

# When each group of stages must be over, in seconds from the start.
RESULTS_BY=200 SANITIZERS_BY=275 CORRECTNESS_BY=292 TIMINGS_BY=470 NCNN_BY=580
# The most that one command may take.
SETUP_LIMIT=10 GRAPH_LIMIT=30
NCNN_TARGET=1.5
MAX_ARCHIVE_BYTES=16000000

conform=() subset=(--cases 100 --max-flops 2e6 --timeout 50) race=() bench=() size=720 seconds=0.3
graphs=(upscale modconv_f16) pause=1 tuning_seconds=10
beside_ncnn=(fsrcnn style_transfer vocoder unet mobilenet_v2 resnet18)
if [ "${1-}" = --quick ]; then
    shift
    conform=(--op convert --cases 4 --max-flops 1e4) subset=("${conform[@]}") race=(--quick)
    size=8 seconds=0 graphs=(upscale) pause=0.2 GRAPH_LIMIT=150 tuning_seconds=2
    bench=(--runs 1) beside_ncnn=(policy) NCNN_TARGET=0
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
export here work kept python graft=$here/bin/graft probe=$here/bin/gpu_probe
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

# check_tuning SECONDS: whatever it chooses must give the right picture.
check_tuning() {
    local model=("$here/graphs/upscale.json" --in "$here/graphs/photo.png")
    "$graft" tune "${model[@]}" --seconds "$1" -o "$kept/upscale.tuning" &&
        "$graft" run "${model[@]}" --tuning "$kept/upscale.tuning" --out "$work/tuned.npy" &&
        "$probe" compare "$work/tuned.npy" "$work/cudnn-expected.npy" f32
}

convert_for_ncnn() {
    printf '%s\n' "$@" | xargs -P 3 -I {} "$python" -B "$here/bench/convert.py" "$work/ncnn/{}" {} .
}

# race_ncnn TARGET MODEL...: the target is for the geometric mean of the speed-ups.
race_ncnn() {
    "$python" -B "$here/bench/compare.py" --vulkan --build "$here" --cache "$work/ncnn" \
        --json "$kept/ncnn.json" "${@:2}" && "$python" -c '
import json, statistics, sys
models = [model["results"] for model in json.load(open(sys.argv[1]))["models"].values()]
ratios = [each["ncnn"]["ms"] / each["graft"]["ms"] for each in models if "ms" in each.get("ncnn", {})]
mean, target = statistics.geometric_mean(ratios), float(sys.argv[2])
print(f"{mean:.2f} times as fast as ncnn on {len(ratios)} models, and the target is {target}")
sys.exit(mean < target)' "$kept/ncnn.json" "$1"
}

export -f list_plugins upscale_photo check_photo sanitize check_tuning convert_for_ncnn race_ncnn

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

vulkan_state() {
    timeout $((3 * SETUP_LIMIT)) "$graft" plugins 2>&1 | sed -En 's/^vulkan +[0-9.]+ +[0-9]+ +//p'
}

# The system's own libraries come first. Some containers keep NVIDIA's manifests out of the loader's sight.
find_vulkan() {
    local share=/usr/local/nvidia/share
    vulkan=$(vulkan_state)
    [[ $vulkan != available* ]] || return 0
    LD_LIBRARY_PATH+=:$here/lib/vulkan
    [ ! -e $share/vulkan/icd.d/nvidia_icd.json ] ||
        export VK_DRIVER_FILES=$share/vulkan/icd.d/nvidia_icd.json \
            __EGL_VENDOR_LIBRARY_FILENAMES=$share/glvnd/egl_vendor.d/10_nvidia.json
    vulkan=$(vulkan_state)
}

# start_on PLUGIN NAME DEADLINE COMMAND...: as `start`, unless it needs a Vulkan driver that is missing.
start_on() {
    if [[ $1 != vulkan || $vulkan == available* ]]; then
        start "${@:2}"
    else
        skip "$2" "${vulkan:-the build has no Vulkan plugin}"
    fi
}

unpack_wheels() {
    compgen -G "$here/wheels/*.whl" >/dev/null || return 0
    timeout $((3 * SETUP_LIMIT)) "$python" -m pip install --quiet --no-index --no-deps --no-compile \
        --target "$work/site" "$here"/wheels/*.whl
    export PYTHONPATH=${PYTHONPATH:+$PYTHONPATH:}$work/site PATH=$PATH:$work/site/pnnx
}

# Importing them could take long on a cold machine, so this only looks for them.
missing_modules() {
    timeout $SETUP_LIMIT "$python" -c '
import sys
from importlib.util import find_spec
print(*(name for name in sys.argv[1:] if not find_spec(name)))' "$@" 2>/dev/null ||
        echo "a working interpreter"
}

gpu=$(timeout $SETUP_LIMIT nvidia-smi --query-gpu=name,driver_version --format=csv,noheader \
    2>/dev/null) || gpu="nvidia-smi names no GPU"
trap 'jobs -pr >"$work/jobs"; xargs -r kill <"$work/jobs"; wait; publish; exit 1' TERM INT HUP
publish
find_cudnn
find_vulkan
gpu+=$'\n'"vulkan: ${vulkan:-not built}"
unpack_wheels
sanitizer=$(PATH=$PATH:${CUDA_HOME:-/usr/local/cuda}/bin command -v compute-sanitizer)
lacking=$(missing_modules torch torchvision onnx)
lacking_for_ncnn=$(missing_modules torch torchvision onnx ncnn pnnx)

# ---- Correctness: these stages share the GPU ----

start "plugins" $RESULTS_BY list_plugins
for plugin in cuda_native cudnn vulkan cpu_simd; do
    start_on $plugin "conform $plugin" $RESULTS_BY \
        "$graft" conform $plugin --save "$kept/failures" "${conform[@]}"
done
for plugin in cuda_native cudnn vulkan; do
    start_on $plugin "photo $plugin" $RESULTS_BY check_photo $plugin
    start_on $plugin "NaN and infinity $plugin" $RESULTS_BY "$here/bin/gpu_not_finite" $plugin
done
start "beside the host" $RESULTS_BY "$probe" guest "$here/graphs/upscale.json" 8
# Meanwhile the CPU exports the workloads, which counts towards the verdict on speed.
if [ -z "$lacking" ]; then
    run_stage export $RESULTS_BY "$python" -B "$here/bench/race.py" export "$work/models" "${race[@]}" &
fi
if [[ -z $lacking_for_ncnn && $vulkan == available* ]]; then
    run_stage "convert for ncnn" $RESULTS_BY convert_for_ncnn "${beside_ncnn[@]}" &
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
start_on vulkan "time upscale on vulkan" $((SECONDS + GRAPH_LIMIT)) "$graft" bench \
    "$here/graphs/upscale.json" --shape 1,3,$size,$size --precision f16 --backends vulkan "${bench[@]}"
finish
start tune $((SECONDS + GRAPH_LIMIT)) check_tuning $tuning_seconds
finish
if [ -z "$lacking" ]; then
    stages+=(export)
    start "workloads beside PyTorch" $TIMINGS_BY \
        "$python" -B "$here/bench/race.py" run "$work/models" --probe "$probe" "${race[@]}"
    finish
else
    skip "workloads beside PyTorch" "PYTHON=$python lacks $lacking"
fi
if [ -z "$lacking_for_ncnn" ]; then
    [[ $vulkan != available* ]] || stages+=("convert for ncnn")
    start_on vulkan "vulkan beside ncnn" $NCNN_BY race_ncnn $NCNN_TARGET "${beside_ncnn[@]}"
    finish
else
    skip "vulkan beside ncnn" "PYTHON=$python lacks $lacking_for_ncnn"
fi
judge Speed

echo "The report is $out/report.txt, and $out/gpu-report.tar.gz has it all"
[[ ${verdicts[*]} != *FAILED* ]]
