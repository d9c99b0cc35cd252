#!/usr/bin/env bash
# Usage: scripts/ptx.sh [--check]
#
# Compiles shaders/cuda/*.cu to the PTX beside them, and fails on any warning. With --check it
# writes nothing, and also fails if that PTX is stale. It needs x86-64 Linux, but no GPU: the first
# run installs NVRTC 12.0 from PyPI into the cache folder.
set -euo pipefail
# shellcheck source=scripts/setup.sh
. "$(dirname "${BASH_SOURCE[0]}")/setup.sh"
help_if_asked "$@"

# A driver refuses PTX from a release newer than itself, so this is the first of CUDA 12.
version=12.0.140
tools=$cache/nvrtc-$version

[ "$(uname -sm)" = "Linux x86_64" ] || die "NVRTC $version is installed only on x86-64 Linux"
mkdir -p "$cache"
(
    flock 9
    [ ! -e "$tools/.complete" ] || exit 0
    say "Installing NVRTC $version into $tools."
    python3 -c 'import ensurepip' 2>/dev/null || apt_install python3-venv
    python3 -m venv --clear "$tools"
    "$tools/bin/pip" install --quiet --disable-pip-version-check --no-deps --target "$tools/packages" \
        "nvidia-cuda-nvrtc-cu12==$version"
    touch "$tools/.complete"
) 9>"$tools.lock"

lib=$tools/packages/nvidia/cuda_nvrtc/lib
LD_LIBRARY_PATH=$lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH} \
    exec python3 "$root/scripts/compile_ptx.py" "$lib/libnvrtc.so.12" "$@"
