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

# rehearse NAME VARIABLE=VALUE...
rehearse() {
    local name=$1
    shift
    env LD_LIBRARY_PATH="$stand_ins" PYTHON=false "$@" "moved here/run.sh" --quick "$name"
    echo "exit status $?" >>"$name/report.txt"
    cat "$name/report.txt"
}

cat >bin/compute-sanitizer <<'EOF'
#!/bin/sh
while [ "${1#--}" != "$1" ]; do shift 2; done
exec "$@"
EOF
chmod +x bin/compute-sanitizer

rehearse good PATH="$work/bin:$PATH"
expect good/report.txt '^exit status 0' '^passed +plugins' '^passed +conform cudnn' \
    '^passed +conform cuda_native' '^passed +racecheck cuda_native' '^passed +lost device' \
    '^after it: .* 0 nodes on the GPU' \
    '"default", "passed": true.*"on_cudnn": [1-9]' '^skipped +workloads beside PyTorch'

# Kernels that do nothing fail the stages that use them, and the script goes on to its end.
rehearse bad CUDA_EMULATOR_BROKEN=convert
expect bad/report.txt '^exit status 1' '^FAILED +plugins' 'withdrawn: convert' \
    '^FAILED +conform cudnn' '^FAILED +time upscale' '^skipped +workloads beside PyTorch'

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
