# What .ci/run can only check, run for real: Nix builds, launchd, Homebrew and security advisories.
name: platforms

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  audit:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - run: rustup update stable
      - run: cargo install --locked cargo-deny --version '^0.19'
      - run: .ci/audit --advisories

  flake:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, macos-latest]
    runs-on: ${{ matrix.os }}
    steps:
      - uses: actions/checkout@v4
      - uses: cachix/install-nix-action@v31
      - run: nix flake check --print-build-logs

  launchd:
    runs-on: macos-latest
    steps:
      - uses: actions/checkout@v4
      - run: rustup update stable
      - run: cargo install --locked --path .
      - run: tests/service/launchd

  homebrew:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, macos-latest]
    runs-on: ${{ matrix.os }}
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0
      - if: runner.os == 'Linux'
        run: echo /home/linuxbrew/.linuxbrew/bin >>"$GITHUB_PATH"
      - run: |
          git checkout -B main
          brew update
          brew tap local/mcpx "$PWD"
          brew install --HEAD local/mcpx/mcpx
          brew test --HEAD local/mcpx/mcpx
