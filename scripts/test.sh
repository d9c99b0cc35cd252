#!/usr/bin/env bash
# Usage: scripts/test.sh [ARGUMENT]...
#
# Runs the Rust tests with all features. The arguments go to `cargo test`.
# On Debian or Ubuntu it first installs what is missing: C and C++ compilers, and a software Vulkan
# driver if there is no adapter.
set -euo pipefail
# shellcheck source=scripts/setup.sh
. "$(dirname "${BASH_SOURCE[0]}")/setup.sh"
help_if_asked "$@"

need_cargo
if [ "$(uname -s)" = Linux ] && ! command -v "${CXX:-c++}" >/dev/null; then
    say "The CUDA kernels' tests need a C++ compiler. Installing g++."
    apt_install g++
fi
# Where RUST_BACKTRACE is set, wgpu's debug build would record a backtrace at every lock.
export RUST_LIB_BACKTRACE=${RUST_LIB_BACKTRACE:-0}
ensure_adapter --all-features
project_cargo test --all-features "$@"
