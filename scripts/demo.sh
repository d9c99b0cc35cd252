#!/usr/bin/env bash
# Runs the example `classify_regions` with the given arguments. Its first run downloads the weights.
# On Debian or Ubuntu it first installs what is missing: a C compiler, and a software Vulkan driver
# if there is no adapter.
set -euo pipefail
# shellcheck source=scripts/setup.sh
. "$(dirname "${BASH_SOURCE[0]}")/setup.sh"

ensure_adapter --release
project_cargo run --release --example classify_regions -- "$@"
