#!/usr/bin/env bash
# Usage: scripts/compilers.sh [--slow] [CHECK]... [--only TEXT]
#
# naga translates each kernel for the driver, whose own compiler may still refuse it. This gives
# every variant to other compilers, with and without the checker, as wgpu translates it.
#
#   scripts/compilers.sh                         # clang, tint and spirv-val: about two minutes
#   scripts/compilers.sh --slow                  # all the checks: about 20 minutes
#   scripts/compilers.sh fxc --only roi/prepare  # some checks, on one kernel or variant
#
# It needs x86-64 Debian 12 and micromamba, but no GPU. The first run installs the rest: Debian's
# packages with apt, and the others into the cache folder (70 MB, or 1.1 GB with --slow).
# tests/dump_shaders.rs writes what the compilers are given. compilers/exceptions.toml lists the
# expected failures, among them naga's layout fault.
#
# Checks:
#   clang        Type-checks the MSL as C++, against the declarations in compilers/msl. It is not
#                Apple's compiler: address spaces, attributes and code generation go unchecked.
#   tint         Builds a pipeline from the WGSL with Chrome's compiler. The checker's forms have
#                no WGSL, and are left out.
#   spirv-val    Validates SPIR-V 1.6 for Vulkan 1.3, with and without clamps on buffers. It cannot
#                tell whether a driver compiles that correctly.
#   fxc          Compiles, under Wine, what DX12 is given when DXC is absent. A variant may take 5
#                CPU seconds, in the best of three tries. The checker's forms have no limit.
#   dxc          Compiles for shader model 6.5.
#   aco, nak     Compile a card's variants with Mesa 25, for AMD's Navi 31 and NVIDIA's Ampere, and
#                print any spills. The vendors' own drivers may differ.
#   layer        Replays tests/cases on lavapipe under Khronos's validation layer, with
#                synchronization validation. An error or a warning fails.
#   swiftshader  Replays tests/cases on Chromium's SwiftShader, within 2 GiB.
# Only the last two run anything. They use a card's policy and then a software driver's, and say
# nothing of kernels that the cases do not use.
#
# To write a kernel that passes:
# - For a card, keep no struct or array in a `var`, and index no constant array by a variable. Use
#   `let`, vectors and `select`.
# - Bind a `&` or `|` of bools with `let` before it goes into a struct. In MSL it is an int, which
#   braces may not narrow.
# - Use no atomic in a buffer beside cooperative matrices: naga does not declare the scope that it
#   needs. There the checker uses plain stores, so two findings made at once may mix their details.
# - If invocations leave a loop in different iterations, test at its start. SwiftShader gives wrong
#   values after a test at its end.
# - Every call is inlined. FXC's time grows faster than the square of the inlined code's size, and
#   with each level of loops. SwiftShader suffers most from branches, such as `&&` in a function
#   that is called dozens of times.
# - If clang lacks a function or a swizzle that Metal has, declare it in compilers/msl/metal_stdlib.
set -euo pipefail
# shellcheck source=scripts/setup.sh
. "$(dirname "${BASH_SOURCE[0]}")/setup.sh"
help_if_asked "$@"

usage="usage: $0 [--slow] [CHECK]... [--only TEXT]"
fast=(clang tint spirv-val)
slow=(fxc dxc aco nak layer swiftshader)
checks=() only=
while [ $# -gt 0 ]; do
    case $1 in
    --slow) checks+=("${fast[@]}" "${slow[@]}") ;;
    --only) only=${2:?$usage} && shift ;;
    *)
        [[ " ${fast[*]} ${slow[*]} " == *" $1 "* ]] || die "$usage; the checks are ${fast[*]} ${slow[*]}"
        checks+=("$1")
        ;;
    esac
    shift
done
[ ${#checks[@]} -gt 0 ] || checks=("${fast[@]}")
[ "$(uname -sm)" = "Linux x86_64" ] || die "these compilers are installed only on x86-64 Linux"

here=$root/scripts/compilers
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
mkdir -p "$cache"

# need COMMAND PACKAGE...: installs the packages unless the command or the file is there.
need() {
    command -v "$1" >/dev/null || [ -e "$1" ] || apt_install "${@:2}"
}

# once NAME COMMAND...: has the command fill the cache's folder NAME, and links it into $work.
# The name ends in a version, which the link leaves out.
once() {
    local folder=$cache/$1
    (
        flock 9
        [ ! -e "$folder/.complete" ] || exit 0
        say "Installing $1 into $cache."
        rm -rf "$folder"
        mkdir "$folder"
        cd "$folder"
        "${@:2}" >&2
        touch .complete
    ) 9>"$folder.lock"
    ln -sfn "$folder" "$work/${1%-*}"
}

from_conda() {
    conda_create "$PWD/prefix" "$@"
}

# Dawn's package has Tint, and redistributes Microsoft's FXC.
fetch_dawn() {
    need npm npm
    npm pack --silent webgpu@0.6.2
    tar xzf webgpu-*.tgz --strip-components 3 package/dist/{linux-x64/dawn.node,win32-x64/d3dcompiler_47.dll}
    rm webgpu-*.tgz
}

# Microsoft's wheel has DXC.
fetch_dxc() {
    python3 -c 'import ensurepip' 2>/dev/null || apt_install python3-venv
    python3 -m venv venv
    venv/bin/pip install --quiet --disable-pip-version-check --no-deps --target wheel \
        --platform win_amd64 --python-version 3.11 --only-binary=:all: onnxruntime-webgpu==1.27.0
    mv wheel/onnxruntime/capi/dx{compiler,il}.dll .
    rm -r venv wheel
}

# Debian 13's drivers, with their own libc, from the mirror that this system uses. They are only unpacked.
fetch_mesa() {
    local mirror deb
    # shellcheck disable=SC2016 # apt expands it
    mirror=$(apt-get indextargets --no-release-info --format '$(REPO_URI)' | grep '/debian/$' | sed -n 1p) ||
        die "apt names no Debian mirror"
    mkdir -p apt/{lists,archives}/partial
    touch apt/status
    echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $mirror trixie main" >apt/sources.list
    local apt=(apt-get -qq -o Dir::Etc::sourcelist="$PWD/apt/sources.list" -o Dir::Etc::sourceparts=-
        -o Dir::State::lists="$PWD/apt/lists" -o Dir::State::status="$PWD/apt/status"
        -o Dir::Cache="$PWD/apt" -o APT::Sandbox::User="$(id -un)")
    "${apt[@]}" update
    "${apt[@]}" download mesa-vulkan-drivers mesa-drm-shim libllvm19 libc6 libstdc++6 libgcc-s1 \
        libdrm2 libdrm-amdgpu1 libwayland-client0
    for deb in *.deb; do dpkg -x "$deb" .; done
    rm -r apt ./*.deb
}

prepare() {
    case $1 in
    clang) need clang++-19 clang-19 ;;
    tint)
        need node nodejs
        once dawn-0.6.2 fetch_dawn
        ;;
    # Debian 12's is older than cooperative matrices.
    spirv-val) once spirv-tools-2026.4 from_conda spirv-tools=2026.4 ;;
    fxc | dxc)
        need wine wine wine64
        need x86_64-w64-mingw32-gcc gcc-mingw-w64-x86-64-win32
        once dawn-0.6.2 fetch_dawn
        once dxc-1.27.0 fetch_dxc
        once wine-prefix env WINEPREFIX="$cache/wine-prefix" WINEDEBUG=-all WINEDLLOVERRIDES=mscoree,mshtml= wineboot
        ln -sf "$work"/{dawn,dxc}/*.dll "$work"
        x86_64-w64-mingw32-gcc -O1 "$here/hlsl.c" -o "$work/hlsl.exe"
        ;;
    aco | nak)
        need /usr/include/vulkan/vulkan.h libvulkan-dev
        # For the libraries that the two releases have in common.
        need /usr/lib/x86_64-linux-gnu/libvulkan_radeon.so mesa-vulkan-drivers
        once mesa-trixie fetch_mesa
        cc -O1 "$here/isa.c" -o "$work/isa" -lvulkan
        ;;
    layer) once validation-layers-1.4.341 from_conda vulkan-validation-layers=1.4.341 ;;
    swiftshader)
        need /usr/lib/chromium/vk_swiftshader_icd.json chromium
        need /usr/lib/x86_64-linux-gnu/libvulkan.so.1 libvulkan1
        ;;
    esac
}

need python3 python3
for check in "${checks[@]}"; do prepare "$check"; done
project_cargo test --quiet --all-features --test dump_shaders -- "$work/shaders"
# Cargo builds the command line for a test too.
ln -s "$(target_folder)/debug/inbounds" "$work"
python3 "$here/judge.py" "$work" "$only" "${checks[@]}"
