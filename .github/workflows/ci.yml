name: CI

on:
  push:
    branches: [main]
    tags: ["v*"]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-24.04, macos-15]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - run: rustup update --no-self-update stable && rustup default stable
      - name: The tests
        run: cargo test --workspace --locked --no-fail-fast
      - name: The witness
        if: ${{ !cancelled() }}
        run: cargo run --release --locked -- witness

  # The packages are kept with the run. Nothing is published.
  package:
    if: github.ref_type == 'tag'
    needs: test
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-24.04, macos-15, macos-15-intel]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - run: rustup update --no-self-update stable && rustup default stable
      - name: The tag names the version
        run: test "$GITHUB_REF_NAME" = "v$(python3 .ci/workspace.py version)"
      - name: Build, install and witness each package
        run: .ci/package
      - uses: actions/upload-artifact@v4
        with:
          name: packages-${{ matrix.os }}
          path: target/dist/
          if-no-files-found: error
