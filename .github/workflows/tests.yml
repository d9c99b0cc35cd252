name: tests

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    name: ${{ matrix.name }}
    runs-on: ${{ matrix.os }}
    timeout-minutes: 60
    strategy:
      fail-fast: false
      matrix:
        include:
          - { name: Linux Vulkan, os: ubuntu-latest, backend: vulkan, compiler: auto }
          - { name: macOS Metal, os: macos-latest, backend: metal, compiler: auto }
          - { name: Windows FXC, os: windows-latest, backend: dx12, compiler: fxc }
          - { name: Windows DXC, os: windows-latest, backend: dx12, compiler: dxc }
    env:
      WGPU_BACKEND: ${{ matrix.backend }}
      # Naming a compiler rules out a silent fall-back to the other.
      WGPU_DX12_COMPILER: ${{ matrix.compiler }}
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v4

      - name: Install Rust
        run: rustup toolchain install stable --profile minimal --no-self-update && rustup default stable

      - name: Install DXC
        if: matrix.compiler == 'dxc'
        env:
          GH_TOKEN: ${{ github.token }}
        # The oldest release that wgpu 31 supports.
        run: |
          gh release download v1.8.2502 --repo microsoft/DirectXShaderCompiler --pattern 'dxc_*.zip' --output "$RUNNER_TEMP/dxc.zip"
          7z e "$RUNNER_TEMP/dxc.zip" -o"$RUNNER_TEMP/dxc" bin/x64/dxcompiler.dll bin/x64/dxil.dll
          printf '%s\\dxc\n' "$RUNNER_TEMP" >> "$GITHUB_PATH"

      - name: Test
        run: scripts/test.sh --no-fail-fast

      - name: Describe the adapter
        if: ${{ !cancelled() }}
        run: target/debug/inbounds doctor --full

  released-api:
    name: The released API
    runs-on: ubuntu-latest
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
        with:
          # Both checks read the release from the history.
          fetch-depth: 0

      - name: Install Rust
        run: rustup toolchain install stable --profile minimal --no-self-update && rustup default stable

      - name: Compile the release's examples
        run: scripts/release-examples.sh

      - name: Compare the API with the release's
        run: |
          . scripts/setup.sh
          cargo install --locked cargo-semver-checks
          cargo semver-checks --package inbounds --baseline-rev "$release" --release-type minor \
            --only-explicit-features --features onnx,wgpu-31
