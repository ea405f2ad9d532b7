name: Nightly
on:
  schedule:
    - cron: "17 2 * * *"
  workflow_dispatch:
permissions:
  contents: read
jobs:
  fuzz:
    runs-on: ubuntu-latest
    # The baselines are those of this release's packages.
    container: debian:bookworm
    strategy:
      fail-fast: false
      matrix:
        include:
          - { target: mednafen, packages: mednafen }
          - { target: mame, packages: mame }
          - { target: pcsxr, packages: pcsxr xvfb }
          - { target: pcsxr-dynarec, packages: pcsxr xvfb }
          - { target: ares, packages: ares xvfb }
          - { target: beetle, packages: libretro-beetle-psx }
    steps:
      - uses: actions/checkout@v5
      - name: Install the emulator
        env:
          DEBIAN_FRONTEND: noninteractive
        run: apt-get update -qq && apt-get install -y -qq python3-venv ca-certificates ${{ matrix.packages }}
      - uses: ./
        with:
          name: ${{ matrix.target }}
          target: ${{ matrix.target }}
          time: 10m
          checks: cpu undefined
          baseline: .github/baselines/${{ matrix.target }}.toml
