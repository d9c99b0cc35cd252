#!/usr/bin/env bash
# Builds the wheel, installs it in fresh environments, and runs mypy and pytest on it. Arguments go
# to pytest. The first run installs the tests' packages into the cache folder, with micromamba:
# conda-forge's PyTorch for the CPU is a small part of PyPI's size.
#
# With --newest as the first argument, it runs the tests that use PyTorch on PyPI's newest instead.
set -euo pipefail
# shellcheck source=scripts/setup.sh
. "$(dirname "${BASH_SOURCE[0]}")/../setup.sh"
cd "$root"

export PIP_DISABLE_PIP_VERSION_CHECK=1 PIP_ROOT_USER_ACTION=ignore PIP_QUIET=1

# Into the environment $1. The other arguments go to pip.
install_requirements() {
    "$1/bin/python" -m pip install "${@:2}" -r python/tests/requirements.txt
    # rapidocr and mmengine ask for the OpenCV that needs a desktop's libraries.
    "$1/bin/python" -m pip uninstall --yes opencv-python
    "$1/bin/python" -m pip install --force-reinstall --no-deps 'opencv-python-headless==5.1.0.95'
}

packages=$cache/python-tests
stamp=$(cat scripts/python/test.sh python/tests/requirements*.txt | cksum)
if [ "$(cat "$packages/.complete" 2>/dev/null)" != "$stamp" ]; then
    say "Installing the tests' packages into $packages."
    conda_create "$packages" python=3.11 pip 'pytorch=2.13=cpu*' 'torchvision=0.28=cpu*'
    install_requirements "$packages" 'maturin==1.17.3' 'mypy==2.5.0'
    printf '%s\n' "$stamp" >"$packages/.complete"
fi

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
"$packages/bin/maturin" build --quiet --locked --manifest-path python/Cargo.toml --profile dev \
    --interpreter "$packages/bin/python" --compatibility linux --auditwheel skip --out "$scratch"

# With nothing but what the wheel asks for.
"$packages/bin/python" -m venv "$scratch/bare"
"$scratch/bare/bin/pip" install "$scratch"/*.whl
"$scratch/bare/bin/python" -c 'import inbounds; assert inbounds.ops.nms([[0, 0, 1, 1]], [1], 0.5) == 0'

if [ "${1:-}" = --newest ]; then
    shift
    newest=$cache/python-tests-newest
    [ -x "$newest/bin/pip" ] || "$packages/bin/python" -m venv "$newest"
    install_requirements "$newest" --upgrade torch torchvision
    "$newest/bin/pip" install --force-reinstall --no-deps "$scratch"/*.whl
    "$newest/bin/python" -P -m pytest --quiet -p no:cacheprovider \
        python/tests/test_device_*.py python/tests/test_torch_ops.py "$@"
    exit
fi

"$packages/bin/python" -m venv --system-site-packages "$scratch/full"
"$scratch/full/bin/pip" install "$scratch"/*.whl
"$packages/bin/mypy" --cache-dir "$packages/mypy" python/inbounds
"$scratch/full/bin/python" -P -m pytest --quiet -p no:cacheprovider python/tests "$@"
