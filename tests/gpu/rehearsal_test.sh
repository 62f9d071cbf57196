#!/usr/bin/env bash
# Runs a moved copy of the GPU bundle against the emulator and the stand-in for cuDNN.
set -uo pipefail
stand_ins=$PWD/tests/cuda/emulator/.libs:$PWD/tests/cudnn/stand_in/.libs
work=$(mktemp -d) || exit 99
trap 'rm -rf "$work"' EXIT
cp -R gpu-bundle "$work/moved here" && cd "$work" && mkdir bin no_cudnn || exit 99
failures=0

# expect FILE PATTERN...
expect() {
    local file=$1 pattern
    shift
    for pattern in "$@"; do
        grep -Eq -- "$pattern" "$file" && continue
        echo "FAIL: $file lacks '$pattern'"
        failures=$((failures + 1))
    done
}

# The emulator is slow, so it gets a patch of the photo.
cat >crop.json <<'EOF'
{"graft": 1, "inputs": [{"name": "x", "dtype": "f32", "shape": [1, 3, "H", "W"]}],
 "nodes": [{"op": "slice", "inputs": ["x"], "outputs": ["y"],
            "attrs": {"starts": [70, 100], "ends": [78, 110], "axes": [2, 3]}}], "outputs": ["y"]}
EOF
LD_LIBRARY_PATH="$work/moved here/lib" "moved here/bin/graft" run crop.json --backends cpu_ref \
    --in "moved here/graphs/photo.png" --out patch.png &&
    mv patch.png "moved here/graphs/photo.png" || exit 99

# It runs the command, or else does as SANITIZER says.
cat >bin/compute-sanitizer <<'EOF'
#!/bin/sh
while [ "${1#--}" != "$1" ]; do shift 2; done
case ${SANITIZER-} in
refuses) echo "Error: Device not supported" && exit 1 ;;
hangs) echo "hanging as $$" && exec sleep 200 ;;
*) exec "$@" ;;
esac
EOF
chmod +x bin/compute-sanitizer

# begin NAME VARIABLE=VALUE...
begin() {
    env LD_LIBRARY_PATH="$stand_ins" PATH="$work/bin:$PATH" TMPDIR="$work" PYTHON=false "${@:2}" \
        "moved here/run.sh" --quick "$1" >/dev/null &
}

# conclude NAME: leaves in NAME.txt all that came back, as read from the archive.
conclude() {
    wait $!
    echo "exit status $?" >"$1.txt"
    tar -tzf "$1/gpu-report.tar.gz" >>"$1.txt"
    tar -xzOf "$1/gpu-report.tar.gz" gpu-report/report.txt >>"$1.txt"
    cat "$1.txt"
}

begin good
conclude good
expect good.txt '^exit status 0' '^Correctness: passed' '^Speed: passed' '^passed +plugins' \
    '^passed +conform '{cudnn,cuda_native,cpu_simd} '^passed +photo '{cudnn,cuda_native} \
    '^passed +NaN and infinity '{cudnn,cuda_native} '^passed +beside the host' \
    '^passed +racecheck cuda_native' '^passed +lost device' '^after it: .* 0 nodes on the GPU' \
    '"default", "passed": true.*"on_cudnn": [1-9]' '^skipped +workloads beside PyTorch' \
    '^gpu-report/photo-cuda_native-f16.png'
expect good.txt '^passed +tune' '^gpu-report/upscale.tuning' '^skipped +vulkan beside ncnn'
if grep -q '^vulkan: available' good.txt; then
    expect good.txt '^passed +'{conform,photo,'NaN and infinity','time upscale on'}' vulkan'
fi
echo good/* >files.txt
expect files.txt '^good/gpu-report.tar.gz good/report.txt$'

export VK_DRIVER_FILES=/dev/null # the other runs are on a machine without Vulkan

# Kernels that do nothing fail the stages that use them, and the script goes on to its end.
begin bad CUDA_EMULATOR_BROKEN=convert SANITIZER=refuses
conclude bad
expect bad.txt '^exit status 1' '^Correctness: FAILED' '^Speed: FAILED' '^FAILED +plugins' \
    'withdrawn: convert' '^FAILED +conform cudnn' '^passed +conform cpu_simd' \
    '^FAILED +photo cudnn' '^FAILED +NaN and infinity cudnn' '^FAILED +time upscale' \
    '^skipped +memcheck cudnn: .*does not support' '^gpu-report/failures/.*/graph.json' \
    '^skipped +conform vulkan: '

# Killed while its four sanitizers hang, it leaves what the stages before them found.
begin killed SANITIZER=hangs
until [ "$(grep -cs '^hanging' killed/report.txt)" = 4 ] || [ -z "$(jobs -pr)" ]; do sleep 0.1; done
kill -KILL $!
conclude killed
sed -n 's/^hanging as //p' killed.txt | xargs -r kill
expect killed.txt '^exit status 137' '^Correctness: unfinished' '^passed +conform cudnn' \
    '^passed +photo cuda_native' '^running +memcheck cudnn' '^gpu-report/photo-cudnn-f32.png'

# An empty file hides the system's cuDNN. With a GPU or without one, the plugin names what it lacks.
: >no_cudnn/libcudnn.so.9
for devices in 0 1; do
    CUDA_EMULATOR_DEVICES=$devices LD_LIBRARY_PATH="$work/no_cudnn:$stand_ins:$work/moved here/lib" \
        "moved here/bin/graft" plugins --json >"plugins$devices.json"
    expect "plugins$devices.json" 'cuDNN 9 is missing: .*libcudnn.so.9'
done
expect plugins0.json 'missing: .*finds no GPU'

# Without either of these parts, a call into cuDNN would abort the process.
for part in libcudnn_graph.so.9 libcublasLt.so; do
    mkdir "$part" && touch "$part/$part"{,.{11..19}}
    LD_LIBRARY_PATH="$work/$part:$stand_ins:$work/moved here/lib" "moved here/bin/graft" \
        explain "moved here/graphs/upscale.json" --shape 1,3,8,8 >"$part.txt" 2>&1
    expect "$part.txt" "cuDNN 9 is incomplete: .*$part" '^cuda_native runs'
done

[ $failures = 0 ]
