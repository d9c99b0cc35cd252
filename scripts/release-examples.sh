#!/usr/bin/env bash
# Usage: scripts/release-examples.sh [ARGUMENT]...
#
# Checks that the release's own examples, with its own dependencies, compile against this library.
# The arguments go to `cargo check`. It reads the release from git, so a shallow clone will not do.
set -euo pipefail
# shellcheck source=scripts/setup.sh
. "$(dirname "${BASH_SOURCE[0]}")/setup.sh"
help_if_asked "$@"

git -C "$root" cat-file -e "$release^{commit}" 2>/dev/null ||
    die "this clone lacks the release, commit $release; run: git fetch --unshallow"

# The target folder is shared, so that dependencies which have been checked are not checked again.
target=$(target_folder)
package=$target/release-examples
rm -rf "$package"
mkdir -p "$package"
git -C "$root" archive "$release" | tar -x -C "$package"

# The release's package, with its library emptied and this one in its place.
echo '//! Empty.' >"$package/src/lib.rs"
{
    echo '[workspace]'
    git -C "$root" show "$release:Cargo.toml" | sed \
        -e '1,2s/^name = .*/name = "release-examples"/' \
        -e '/^inbounds = { path/d' -e '/^\[profile/,$d'
    echo '[dev-dependencies.inbounds]'
    echo "path = '$root'"
    echo 'features = ["onnx", "wgpu-31"]'
    sed -n '/^\[profile/,$p' "$root/Cargo.toml"
} >"$package/Cargo.toml"
cp "$root/Cargo.lock" "$package/"

cargo check --manifest-path "$package/Cargo.toml" --target-dir "$target" --all-features --examples "$@"
