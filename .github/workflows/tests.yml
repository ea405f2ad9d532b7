name: Tests
on: [push, pull_request]
permissions:
  contents: read
jobs:
  debian:
    runs-on: ubuntu-latest
    container:
      image: debian:bookworm
      options: --init
    steps:
      - uses: actions/checkout@v5
      - run: apt-get update -qq && apt-get install -y -qq make python3-venv ca-certificates
      - run: make tools test lint test-lowest
  desktop:
    strategy:
      fail-fast: false
      matrix:
        system: [windows-latest, macos-latest]
    runs-on: ${{ matrix.system }}
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - run: python -m pip install . pytest
      - run: python -m pytest --noconftest tests/test_desktop.py
