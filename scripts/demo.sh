#!/usr/bin/env bash
# Runs the example `classify_regions` with the given arguments.
# Installs a software Vulkan driver first if there is no adapter.
set -euo pipefail
# shellcheck source=scripts/setup.sh
. "$(dirname "${BASH_SOURCE[0]}")/setup.sh"

ensure_adapter --release
project_cargo run --release --example classify_regions -- "$@"
