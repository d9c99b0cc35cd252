# shellcheck shell=bash
# Set-up that the other scripts share. They source this file.

root=$(CDPATH='' cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
# shellcheck disable=SC2034 # for the scripts that source this one
cache=${INBOUNDS_CACHE_DIR:-${XDG_CACHE_HOME:-~/.cache}/inbounds}
# The commit whose API, flags and files must keep working.
# shellcheck disable=SC2034
release=1c40dd0dfee18b6a632265bd3c37fa54ac22016f

# Without this, Mesa prints an error each time that it is loaded outside a desktop session.
export XDG_RUNTIME_DIR=${XDG_RUNTIME_DIR:-${TMPDIR:-/tmp}}

say() {
    printf '%s\n' "$*" >&2
}

die() {
    say "error: $*"
    exit 1
}

# Prints the script's header and exits, if its first argument asks for help.
help_if_asked() {
    if [[ ${1:-} == -h || ${1:-} == --help ]]; then
        sed -n '2,/^[^#]/s/^# \{0,1\}//p' "$0"
        exit
    fi
}

# Installs Debian packages, as root or through sudo.
apt_install() {
    local apt=(env DEBIAN_FRONTEND=noninteractive apt-get -qq)
    command -v apt-get >/dev/null ||
        die "this system has no apt-get; install its equivalent of: $*"
    if [ "$(id -u)" != 0 ]; then
        command -v sudo >/dev/null || die "there is no sudo; as root, run: apt-get install $*"
        apt=(sudo "${apt[@]}")
    fi
    # One broken source fails the update, but need not stop the installation.
    "${apt[@]}" update >&2 || true
    "${apt[@]}" install -y --no-install-recommends "$@" >&2 ||
        die "the installation failed; as root, run: apt-get install $*"
}

# Makes the folder $1 afresh, with the other arguments from conda-forge.
conda_create() {
    command -v micromamba >/dev/null ||
        die "this needs micromamba; see https://mamba.readthedocs.io for how to install it"
    # An interrupted installation leaves a folder that micromamba refuses to use.
    rm -rf "$1"
    micromamba create --quiet --yes --prefix "$1" --override-channels --channel conda-forge "${@:2}" >&2
}

# Finds cargo, also in a shell that was open while rustup installed it.
need_cargo() {
    command -v cargo >/dev/null || export PATH=$PATH:${CARGO_HOME:-~/.cargo}/bin
    command -v cargo >/dev/null || die "cargo is not on PATH; install Rust from https://rustup.rs"
}

# Runs a cargo command on this project, from any folder.
project_cargo() {
    cargo "$1" --manifest-path "$root/Cargo.toml" --locked "${@:2}"
}

target_folder() {
    project_cargo metadata --no-deps --format-version 1 | sed 's/.*"target_directory":"\([^"]*\)".*/\1/'
}

# Installs a software Vulkan driver if the library finds no adapter. The arguments go to cargo, so
# that the probe shares its build with the work that follows.
ensure_adapter() {
    need_cargo
    if [ "$(uname -s)" = Linux ] && ! command -v cc >/dev/null; then
        say "Rust needs a C compiler to link. Installing gcc."
        apt_install gcc libc6-dev
    fi
    project_cargo build "$@" --example adapters
    if ! project_cargo run "$@" --example adapters >/dev/null 2>&1; then
        [ "$(uname -s)" = Linux ] || die "no GPU adapter found; install your card's driver"
        say "No GPU adapter found. Installing lavapipe, a software Vulkan driver that runs on the CPU."
        apt_install mesa-vulkan-drivers libvulkan1
        project_cargo run --quiet "$@" --example adapters >&2 ||
            die "there is still no adapter; unset VK_ICD_FILENAMES and VK_DRIVER_FILES if they are set"
    fi
}
