#!/usr/bin/env bash
# Measures this machine's GPU and writes one report. Usage: run.sh [REPORT]
# Each part has a time limit and is written as it runs, so a failure or a hang loses nothing else.
set -uo pipefail
here=$(CDPATH='' cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)

# All parts end by this many seconds from the start, which leaves time to kill the last.
deadline=460
report=${1:-inbounds-report-$(date +%Y%m%d-%H%M%S).md}
summary=()
failed=0

if [ $# -gt 1 ] || [[ $report == -* ]]; then
    echo "usage: $0 [REPORT]" >&2
    exit 2
fi
if ! (set -o noclobber && : >"$report"); then
    echo "error: name a new file in a folder that can be written: $0 REPORT" >&2
    exit 2
fi
# Without this, Mesa prints an error each time that it is loaded outside a desktop session.
export XDG_RUNTIME_DIR=${XDG_RUNTIME_DIR:-${TMPDIR:-/tmp}}
report=$(realpath -- "$report")
exec 3>>"$report"
cd "$here" || exit 2
trap 'printf "\nInterrupted.\n" >&3; exit 130' INT TERM HUP

# Copies its input to the report and the terminal, line by line, each after the prefix $1.
record() {
    local line
    trap '' PIPE
    while IFS= read -r line || [ -n "$line" ]; do
        printf '%s\n' "${1:-}$line" >&3
        printf '%s\n' "${1:-}$line" 2>/dev/null
    done
}

note() {
    printf '%s\n' "$@" | record
}

# Runs a command for at most $1 seconds, and records its output. That goes through a file, because a
# process that is stuck in the driver cannot be killed, and would hold a pipe open.
limited() {
    local output watcher
    output=$(mktemp) || return
    timeout --kill-after 2 "$@" >"$output" 2>&1 </dev/null 3>&- &
    watcher=$!
    # shellcheck disable=SC2064 # these two are local
    trap "kill $watcher; rm -f ${output@Q}; printf '\nInterrupted.\n' >&3; exit 130" INT TERM HUP
    tail --lines +1 --follow --sleep-interval 0.2 --pid $watcher "$output" | record "    " &
    wait $!
    rm -f "$output"
    wait $watcher
}

# Runs one part of the report: its title, its time limit in seconds, and its command.
part() {
    local title=$1 start=$SECONDS left=$((deadline - SECONDS)) outcome lines
    lines=$(wc -l <"$report")
    local limit=$(($2 < left ? $2 : left))
    note "" "## $title" ""
    if [ $limit -gt 0 ]; then limited $limit "${@:3}"; else (exit 124); fi
    case $? in
    0) outcome=finished ;;
    124 | 137) outcome="FAILED: stopped, with a limit of $limit s" ;;
    *) outcome="FAILED with status $?" ;;
    esac
    [ "$outcome" = finished ] || failed=1
    # The benchmark says why it has nothing to compare with, and that is no failure.
    if [ "$outcome" = finished ] && tail --lines +$((lines + 1)) "$report" | grep -q 'was not run: '; then
        outcome=skipped
    fi
    note "" "$title: $outcome, after $((SECONDS - start)) s."
    summary+=("| $title | $outcome | $((SECONDS - start)) |")
}

# Whether the dynamic linker can load the library $1. It complains of a preload that it cannot find.
has_library() {
    [ -z "$(LD_PRELOAD=$1 env true 2>&1)" ]
}

# Whether the library finds an adapter on NVIDIA's own driver. Another vendor's GPU, such as the one
# in a laptop's CPU, must not end the search for it.
sees_nvidia() {
    local output
    output=$(timeout --kill-after 1 10 bin/inbounds doctor 2>&1)
    [[ $output =~ $'\n'\ +driver\ +NVIDIA ]]
}

add_library_folder() {
    export LD_LIBRARY_PATH=${LD_LIBRARY_PATH:+$LD_LIBRARY_PATH:}$1
}

supply_missing_libraries() {
    local folder missing=()
    for folder in "$here"/lib/*; do
        has_library "${folder##*/}" || missing+=("$folder")
    done
    for folder in "${missing[@]}"; do
        add_library_folder "$folder"
    done
    missing=("${missing[@]##*/}")
    note "- Libraries taken from the bundle: ${missing[*]:-none}"
}

# Containers often have NVIDIA's driver, but not the manifests that lead to it.
find_nvidia_driver() {
    local mounted=/usr/local/nvidia manifest
    [ -z "${VK_DRIVER_FILES:-}${VK_ICD_FILENAMES:-}" ] || return
    [ -e /dev/nvidiactl ] || command -v nvidia-smi >/dev/null || return
    sees_nvidia && return

    [ -d $mounted/lib64 ] && add_library_folder $mounted/lib64
    manifest=$mounted/share/glvnd/egl_vendor.d/10_nvidia.json
    [ -f $manifest ] || manifest=$here/nvidia/egl-vendor.json
    export __EGL_VENDOR_LIBRARY_FILENAMES=${__EGL_VENDOR_LIBRARY_FILENAMES:-$manifest}
    for manifest in $mounted/share/vulkan/icd.d/nvidia_icd.json "$here"/nvidia/icd-*.json; do
        if [ -f "$manifest" ] && VK_ICD_FILENAMES=$manifest sees_nvidia; then
            export VK_ICD_FILENAMES=$manifest
            note "- Vulkan driver: through \`${manifest#"$here"/}\`"
            return
        fi
    done
    note "- **NVIDIA's Vulkan driver was not found.** Start a container with" \
        "  \`NVIDIA_DRIVER_CAPABILITIES=all\`, and install the driver's graphics libraries on its host."
}

note "# inbounds on one machine" ""
record "- " <BUILD
note "- $(date -u '+%F %R') UTC, $(uname -srm), $(getconf GNU_LIBC_VERSION 2>&1)" \
    "- $(nproc) CPUs:$(grep -m 1 'model name' /proc/cpuinfo | cut -d : -f 2)"
supply_missing_libraries
find_nvidia_driver
if command -v nvidia-smi >/dev/null; then
    note ""
    limited 10 nvidia-smi --query-gpu=name,driver_version,memory.total --format=csv
fi

part Doctor 150 bin/inbounds doctor --full
part "Conformance cases" 90 bin/inbounds replay cases
part "Host time" 30 env INBOUNDS_BENCH=host bin/speed --bench
part "Whole models" 40 env INBOUNDS_BENCH=models bin/speed --bench
part "Matrix product" 40 env INBOUNDS_BENCH=product bin/speed --bench
part "Dense CRF" 40 env INBOUNDS_BENCH=crf bin/speed --bench
part "Comparison with CUDA" 180 env INBOUNDS_BENCH=cuda bin/speed --bench
part Operators 150 env INBOUNDS_BENCH=operators bin/speed --bench
part Sampling 60 env INBOUNDS_BENCH=sampling bin/speed --bench
# The sweep takes the time that is left. It looks at the clock only between kernels.
sweep=$((deadline - SECONDS - 40))
part "Tile sweep" $deadline \
    env INBOUNDS_BENCH=sweep INBOUNDS_BENCH_SECONDS=$((sweep > 5 ? sweep : 5)) bin/speed --bench

note "" "## Summary" "" "| Part | Outcome | Seconds |" "|---|---|---:|" "${summary[@]}"
echo "The report is $report" >&2
exit $failed
