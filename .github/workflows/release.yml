# Builds and tries the packages of every system. It publishes nothing: they are the run's artifacts.
name: Release

on:
  push:
    tags: ['v*']
  workflow_dispatch:

permissions:
  contents: read

jobs:
  packages:
    strategy:
      fail-fast: false
      matrix:
        include:
          - {target: x86_64-unknown-linux-gnu, runner: ubuntu-24.04, oldest: 'quay.io/pypa/manylinux2014_x86_64'}
          - {target: aarch64-unknown-linux-gnu, runner: ubuntu-24.04-arm, oldest: 'quay.io/pypa/manylinux2014_aarch64'}
          - {target: x86_64-unknown-linux-musl, runner: ubuntu-24.04}
          - {target: aarch64-unknown-linux-musl, runner: ubuntu-24.04-arm}
          - {target: aarch64-apple-darwin, runner: macos-15}
          - {target: x86_64-apple-darwin, runner: macos-15-intel}
          - {target: x86_64-pc-windows-msvc, runner: windows-2025}
    runs-on: ${{ matrix.runner }}
    defaults:
      run: {shell: bash}
    env:
      TARGET: ${{ matrix.target }}
    steps:
      - uses: actions/checkout@v4
      - name: Check that the tag is the crate's version
        if: github.ref_type == 'tag'
        run: grep --quiet --fixed-strings "version = \"${GITHUB_REF_NAME#v}\"" <(head Cargo.toml)
      - uses: actions/setup-node@v4
        with: {node-version: 22}
      - uses: actions/setup-python@v5
        with: {python-version: '3.13'}
      - run: rustup update stable && rustup default stable
      - run: packages/build "$TARGET"
      - name: Try the packages
        if: ${{ !endsWith(matrix.target, '-musl') }}
        run: packages/smoke-test "$TARGET"
      - name: Try the packages on Alpine
        if: endsWith(matrix.target, '-musl')
        run: docker run --rm --volume "$PWD:/source" node:22-alpine sh -c "apk add bash python3 && /source/packages/smoke-test $TARGET"
      - name: Try the command on glibc 2.17
        if: matrix.oldest
        run: docker run --rm --volume "$PWD/target/$TARGET/release:/command" "$IMAGE" /command/cdp-trace record --memory -- sort /etc/passwd
        env:
          IMAGE: ${{ matrix.oldest }}
      - uses: actions/upload-artifact@v4
        with:
          name: packages-${{ matrix.target }}
          path: target/packages/${{ matrix.target }}
