name: Test

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  # Debian has Chromium's headless shell as a package, which Ubuntu has not. The sampler's tests need the privileges.
  linux:
    runs-on: ubuntu-24.04
    container:
      image: rust:1-bookworm
      options: --privileged --init
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-node@v4
        with: {node-version: 20}
      - run: rustup component add clippy rustfmt
      - uses: mamba-org/setup-micromamba@v2
        with: {init-shell: none}
      - run: .ci/run

  other-systems:
    strategy:
      fail-fast: false
      matrix:
        runner: [macos-15, windows-2025]
    runs-on: ${{ matrix.runner }}
    defaults:
      run: {shell: bash}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-node@v4
        with: {node-version: 22}
      - run: rustup update stable && rustup default stable
      - run: cargo test --locked

  action:
    strategy:
      fail-fast: false
      matrix:
        runner: [ubuntu-24.04, macos-15, windows-2025]
    runs-on: ${{ matrix.runner }}
    defaults:
      run: {shell: bash}
    steps:
      - uses: actions/checkout@v4
      - run: rustup update stable && rustup default stable
      - run: cargo build --locked --bins --example anywhere
      - run: node packages/npm/pack.mjs "$(rustc --print host-tuple)" target/debug target/packages
      - uses: ./
        with:
          packages: target/packages
          run: target/debug/examples/anywhere spans=3
          checks: --budget 'work:count<4'
          token: ''
