# Builds a wheel and an archive for each platform. For a tag, attaches them to a draft release.
name: Release

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

defaults:
  run:
    shell: bash

env:
  RUSTUP_TOOLCHAIN: 1.95.0

jobs:
  functions:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal
      - run: make linux-binaries
      - uses: actions/upload-artifact@v4
        with:
          name: functions
          path: |
            target/x86_64-unknown-linux-gnu/release/object-created
            target/x86_64-unknown-linux-gnu/release/scheduled-fetch
            target/x86_64-unknown-linux-gnu/release/zip-extract
          if-no-files-found: error

  packages:
    name: ${{ matrix.name }}
    needs: functions
    strategy:
      fail-fast: false
      matrix:
        include:
          - { name: linux-x86_64, runner: ubuntu-24.04 }
          - { name: linux-arm64, runner: ubuntu-24.04-arm }
          - { name: macos-arm64, runner: macos-15 }
          - { name: macos-x86_64, runner: macos-15-intel }
          - { name: windows-x86_64, runner: windows-2025 }
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - uses: actions/download-artifact@v4
        with:
          name: functions
          path: target/functions
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal
      - if: runner.os != 'Windows'
        run: make dist BIN_DIR=target/functions
      - if: runner.os == 'Windows'
        run: |
          python -m pip install --requirement release/requirements.txt
          python release/build.py --functions target/functions --release --locked
      - name: Load a file and package a function with the installed wheel
        run: |
          python -m pip install --no-index dist/*.whl
          mkdir "$RUNNER_TEMP/project" && cd "$RUNNER_TEMP/project"
          snowchute init
          snowchute run
          snowchute query 'SELECT COUNT(*) AS row_count FROM orders' --format csv | grep --line-regexp '3.\?'
          cp "$GITHUB_WORKSPACE/tests/infra/samples/full.toml" snowchute.toml
          snowchute package --env aws
      - uses: actions/upload-artifact@v4
        with:
          name: dist-${{ matrix.name }}
          path: dist
          if-no-files-found: error

  release:
    if: github.ref_type == 'tag'
    needs: packages
    runs-on: ubuntu-24.04
    timeout-minutes: 10
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          pattern: dist-*
          merge-multiple: true
      - name: Check that the tag is the packages' version, and merge their checksums
        run: |
          ls "snowchute-${GITHUB_REF_NAME#v}"-*.whl
          cat ./*.sha256 > SHA256SUMS
          rm ./*.sha256
          sha256sum --check SHA256SUMS
      - run: gh release create "$GITHUB_REF_NAME" --repo "$GITHUB_REPOSITORY" --draft --verify-tag ./*
        env:
          GH_TOKEN: ${{ github.token }}
