name: CI

on:
  push:
    branches: [main]
    tags: ["v*"]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  checks:
    runs-on: ubuntu-24.04
    container: python:3.11-bookworm  # The emulation needs Debian 12.
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v4
      - run: .ci/run

  tests:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-24.04-arm, macos-14]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.13"
      - run: pip install '.[test]'
      - run: pytest

  image:
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
      - run: docker build -t stapes .
      - name: Transcribe through the server
        run: |
          docker run -d -p 127.0.0.1:8000:8000 -v "$PWD/tests/data/exports/format-1/zipformer-offline:/model:ro" \
            stapes --model /model
          curl -fsS --retry 30 --retry-delay 1 --retry-all-errors http://127.0.0.1:8000/v1/audio/transcriptions \
            -F model=whisper-1 -F file=@tests/data/speech/ljspeech-1.flac | grep 'TURN ON THE LIGHT'

  wheels:
    if: github.ref_type == 'tag' || github.event_name == 'workflow_dispatch'
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-24.04, ubuntu-24.04-arm, macos-14]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v4
      - run: pipx run cibuildwheel --archs native
      - uses: actions/upload-artifact@v4
        with:
          name: wheels-${{ matrix.os }}
          path: wheelhouse/*.whl
