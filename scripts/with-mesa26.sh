#!/usr/bin/env bash
# Usage: scripts/with-mesa26.sh COMMAND [ARGUMENT]...
#
# Runs a command on Mesa 26's lavapipe, a software Vulkan driver for Linux that is newer than
# Debian 12's. The first run installs it from conda-forge into the cache folder, with micromamba.
# INBOUNDS_MESA26 names a conda prefix that has it already.
set -euo pipefail
# shellcheck source=scripts/setup.sh
. "$(dirname "${BASH_SOURCE[0]}")/setup.sh"
help_if_asked "$@"

[ $# -gt 0 ] || die "usage: $0 COMMAND [ARGUMENT]..."
prefix=${INBOUNDS_MESA26:-$cache/mesa26}

if [ -z "${INBOUNDS_MESA26:-}" ]; then
    mkdir -p "$cache"
    (
        flock 9
        [ ! -e "$prefix/.complete" ] || exit 0
        say "Installing Mesa 26's lavapipe into $prefix."
        conda_create "$prefix" 'mesa-lavapipe=26' libvulkan-loader
        touch "$prefix/.complete"
    ) 9>"$prefix.lock"
fi

driver=$prefix/share/vulkan/icd.d/lvp_icd.$(uname -m).json
[ -f "$driver" ] || die "$driver does not exist"
# Older loaders read the first name, and newer ones prefer the second.
export VK_ICD_FILENAMES=$driver VK_DRIVER_FILES=$driver
export LD_LIBRARY_PATH=$prefix/lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}
exec "$@"
