#!/usr/bin/env bash
# Guards the binary interface with abidiff (Debian: abigail-tools).
#
#   abi.sh check BUILD_DIR      today's headers and library may only add to each baseline
#   abi.sh rehearse BUILD_DIR   the check must fail on each kind of break, and pass on growth
#   abi.sh freeze BUILD_DIR     for a release: takes its baseline
set -euo pipefail
here=$(realpath "$(dirname "$0")")
headers=$here/../../core/include
baselines=("$here"/v1/graft.abi "$here"/v1.*/graft.abi)
baseline=${baselines[0]}
library=$(realpath "${2:?usage: abi.sh check|rehearse|freeze BUILD_DIR}")/core/.libs/libgraft.so
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

# No exported function leads to the plugins' structs or to the flags. So abidiff is shown a library
# with one variable for each type and function of the headers, and one enumeration of all constants.
write_probe() {
    local files=("$1"/graft/*.h "$1"/graft/ext/*.h)
    printf '#include "%s"\n' "${files[@]}"
    sed -nE 's/^\} (graft_\w+);.*/\1 *type_\1;/p' "${files[@]}"
    cat "${files[@]}" | tr '\n' ' ' | grep -oP 'GRAFT_EXPORT [\w *]*?\Kgraft_\w+(?=\()' |
        sed -E '/graft_plugin_entry/{s/.*/__typeof__(&) *call_&;/;b};s/.*/__typeof__(&) *call_& = &;/'
    echo 'enum constants {'
    grep -ohP '^    \KGRAFT_\w+(?= =)|^#define \KGRAFT_(?!VERSION)\w+(?= \d)' "${files[@]}" |
        sed 's/.*/VALUE_OF_& = &,/'
    echo '} constants;'
}

# describe INCLUDE_DIR. Linking fails if the library does not export what the headers declare.
describe() {
    write_probe "$1" >"$work/probe.c"
    gcc -std=c99 -g -shared -fPIC -Wl,-z,defs -o "$work/probe.so" "$work/probe.c" "$library" || return
    abidw --no-corpus-path --no-comp-dir-path --no-show-locs --no-architecture --short-locs \
        --type-id-style hash "$work/probe.so"
}

# Takes out what may be added: enumerators, and members of a struct that begins with `size`, if they
# lie past its old end. One in the old padding stays, since an old caller leaves anything there.
without_growth() {
    awk -F"'" '
        NR == FNR && /<class-decl.*size-in-bits/ { name = $2; bits[name] = $4 }
        NR == FNR && /<data-member/ { offset = $4 }
        NR == FNR && /<var-decl name=.size. / && offset == 0 { end[name] = bits[name] }
        NR == FNR && /<enumerator/ { known[$2] }
        NR == FNR { next }
        /<class-decl/ { limit = $2 in end ? end[$2] + 0 : 0 }
        /<class-decl/ && limit && $4 > limit { sub(/size-in-bits=.[0-9]+/, "size-in-bits=\047" limit) }
        /<data-member/ { added = limit && $4 >= limit }
        !added && !(/<enumerator/ && !($2 in known))
        /<\/data-member>/ { added = 0 }' "$baseline" -
}

# compare INCLUDE_DIR. The probe is linked to the library by name, so that is compared too.
compare() {
    describe "$1" | without_growth >"$work/today.abi" || exit 2
    diff <(grep 'dependency.*libgraft' "$baseline") <(grep 'dependency.*libgraft' "$work/today.abi") &&
        abidiff --harmless --no-added-syms "$baseline" "$work/today.abi"
}

# expect passes|fails HEADER SED_SCRIPT
expect() {
    local outcome=fails
    rm -rf "$work/include"
    cp -r "$headers" "$work/include"
    sed -i -E "$3" "$work/include/graft/$2"
    if cmp -s {"$headers","$work/include"}"/graft/$2"; then
        outcome="changes nothing"
    elif compare "$work/include" >"$work/log"; then
        outcome=passes
    fi
    [ "$outcome" = "$1" ] || { cat "$work/log" && echo "$2 with '$3' $outcome" && exit 1; }
}

rehearse() {
    expect passes plugin.h 's/^\} graft_step;/void *more;\n&/'
    expect passes graft.h 's/^\} graft_binding;/int64_t more;\n&/'
    expect passes types.h 's/^    GRAFT_DTYPE_32_BITS/    GRAFT_MORE = 99,\n&/'
    expect passes report.h 's/^\} graft_report;/&\ntypedef struct graft_more {int i;\n} graft_more;/'
    expect fails plugin.h 's/^    size_t claimed;/void *more;\n&/'
    expect fails ext/device.h 's/^    bool opaque_handles;/& bool in_the_old_padding;/'
    expect fails node.h 's/^\} graft_attr;/void *more;\n&/'
    expect fails node.h 's/^    uint32_t hints;//; s/^    uint32_t flags;/& uint32_t hints;/'
    expect fails plugin.h 's/uint32_t part_count;/float part_count;/'
    expect fails plugin.h 's/kernel_name;/label;/'
    expect fails types.h 's/GRAFT_I64 = 5/GRAFT_I64 = 7/'
    expect fails plugin.h 's/GRAFT_PLUGIN_RESIDENT = 4/GRAFT_PLUGIN_RESIDENT = 16/'
    expect fails graft.h 's/graft_cancel\(graft_executor \*executor/&, int how/'
    expect fails ext/replay.h 's/\(\*release\)\(void \*device/&, int how/'
    expect fails graft.h '/void graft_cancel/d'
}

check() {
    for baseline in "${baselines[@]}"; do
        compare "$headers"
    done
}

freeze() {
    local folder
    folder=$here/v1.$(sed -n 's/^#define GRAFT_VERSION_MINOR //p' "$headers/graft/types.h")
    mkdir -p "$folder"
    describe "$headers" >"$work/today.abi"
    mv "$work/today.abi" "$folder/graft.abi"
}

case $1 in
check | rehearse | freeze) "$1" ;;
*) echo "unknown action '$1'" >&2 && exit 2 ;;
esac
