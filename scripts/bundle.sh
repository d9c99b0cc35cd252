#!/usr/bin/env bash
# Usage: scripts/bundle.sh
#
# Builds target/inbounds-bundle-ARCH.tar.gz, which measures the GPU of a Linux machine that has no
# Rust and no network, and prints its path. It fails if the archive reaches 40 MiB.
# scripts/bundle/README.md says what is in it and how to run it.
#
# Build it on Debian or Ubuntu. It installs libvulkan1, libegl1, libx11-6 and libxext6 if they are
# missing. INBOUNDS_BUNDLE_PROFILE names the cargo profile: release by default, or dev for a quick
# build to try the scripts with.
set -euo pipefail
# shellcheck source=scripts/setup.sh
. "$(dirname "${BASH_SOURCE[0]}")/setup.sh"
help_if_asked "$@"

profile=${INBOUNDS_BUNDLE_PROFILE:-release}
name=inbounds-bundle-$(uname -m)
max_bytes=$((40 << 20))

[ $# = 0 ] || die "this takes no arguments; it writes target/$name.tar.gz"
[ "$(uname -s)" = Linux ] || die "the bundle is for Linux, and is built there"
for tool in cargo python3 strip objdump; do
    command -v "$tool" >/dev/null || die "$tool is not on PATH"
done

mkdir -p "$root/target"
stage=$(mktemp -d "$root/target/bundle.XXXXXX")
trap 'rm -rf "$stage"' EXIT
bundle=$stage/$name
mkdir -p "$bundle"/{bin,lib,licences}

add_programs() {
    local program
    project_cargo build --profile "$profile" --all-features --bin inbounds --bench speed \
        --message-format json-render-diagnostics >"$stage/build.json"
    for program in inbounds speed; do
        strip -o "$bundle/bin/$program" "$(python3 "$root/scripts/bundle/artifacts.py" \
            "$stage/build.json" --program "$program")"
    done
    python3 "$root/scripts/bundle/artifacts.py" "$stage/build.json" \
        --licences "$bundle/licences/crates"
}

# The Vulkan loader, and what NVIDIA's Vulkan driver loads even with no display. Each library has a
# folder of its own, so that run.sh can use it only where the machine has none.
add_libraries() {
    local wanted=(libvulkan.so.1 libEGL.so.1 libX11.so.6 libXext.so.6)
    local packages=(libvulkan1 libegl1 libx11-6 libxext6) soname path package
    command -v dpkg >/dev/null || die "the libraries come from Debian or Ubuntu; build it there"
    dpkg -L "${packages[@]}" >/dev/null 2>&1 || apt_install "${packages[@]}"
    # The linker lists these, and all that they need in turn. The C library cannot travel.
    env -u LD_LIBRARY_PATH LD_PRELOAD="${wanted[*]}" LD_TRACE_LOADED_OBJECTS=1 /bin/true |
        awk '$2 == "=>" && $1 !~ /^lib(c|m|dl|pthread|rt)\.so/ { print $1, $3 }' >"$stage/libraries"
    while read -r soname path; do
        install -D -m 644 "$path" "$bundle/lib/$soname/$soname"
        package=$(dpkg -S "*/$(basename "$(realpath "$path")")" | sed -n '1s/:.*//p')
        cp "/usr/share/doc/$package/copyright" "$bundle/licences/$package.txt"
    done <"$stage/libraries"
    [ -d "$bundle/lib/libvulkan.so.1" ] || die "the Vulkan loader was not found"
    # Debian's notices refer to the texts in this folder.
    cp -RL /usr/share/common-licenses "$bundle/licences/"
}

describe_build() {
    local commit glibc
    commit=$(git -C "$root" describe --always --dirty 2>/dev/null || echo unknown)
    glibc=$(objdump -T "$bundle"/{bin,lib/*}/* | grep -o 'GLIBC_[0-9.]\+' | sort -V | tail -n 1)
    echo "$("$bundle/bin/inbounds" --version), commit $commit, $profile profile, $(rustc --version)"
    echo "Needs $(uname -m) Linux with glibc ${glibc#GLIBC_} or later"
}

add_programs
add_libraries
cp -R "$root/tests/cases" "$root"/scripts/bundle/{run.sh,README.md,nvidia} "$bundle/"
cp "$root"/LICENSE-{APACHE,MIT} "$bundle/licences/"
describe_build >"$bundle/BUILD"

tar -C "$stage" --owner 0 --group 0 --numeric-owner --mode u+w,a+rX -czf "$stage/archive" "$name"
bytes=$(wc -c <"$stage/archive")
[ "$bytes" -lt $max_bytes ] || die "the archive has $bytes bytes, and must stay under $max_bytes"
mv "$stage/archive" "$root/target/$name.tar.gz"
say "The bundle takes $((bytes >> 10)) KiB. Unpack it on the other machine, and start its run.sh."
echo "$root/target/$name.tar.gz"
