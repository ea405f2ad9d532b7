#!/usr/bin/env bash
# Build a wheel, and run test_desktop.py on it with Windows's Python under Wine.
# Needs wine, gcc-mingw-w64-x86-64 and micromamba. Python 3.12 crashes in Wine 8.
set -euo pipefail
cd "$(dirname "$0")/.."
work=$PWD/build/wine pip=.venv/bin/pip
export WINEPREFIX=$work/prefix WINEDEBUG=-all WINEDLLOVERRIDES="ucrtbase=n,b;mscoree=;mshtml="

[ -e "$work/python/python.exe" ] ||
    micromamba create --quiet --yes --prefix "$work/python" --channel conda-forge --platform win-64 python=3.11
rm -rf "$work/wheel" "$work/site"
$pip wheel --quiet --no-deps --wheel-dir "$work/wheel" .
# pip judges markers by this system, so it leaves out what is for Windows alone.
$pip install --quiet --no-compile --platform win_amd64 --python-version 3.11 --only-binary :all: \
    --target "$work/site" "$work"/wheel/*.whl pytest colorama pywin32 tzdata
x86_64-w64-mingw32-gcc -O1 -Iadapters/sdk tests/fake_target.c -o "$work/fake.exe"
# pip would write this launcher on Windows.
mkdir -p "$work/python/Scripts"
printf '@"Z:%s/python/python.exe" -c "from gtefuzz.fuzzer.cli import main; main()" %%*\r\n' "$work" \
    >"$work/python/Scripts/gtefuzz.bat"

# pywin32 is found through a .pth file, and Python reads those only in a site folder.
echo "import site; site.addsitedir('Z:$work/site')" >"$work/python/Lib/site-packages/gtefuzz.pth"

export GTEFUZZ_FAKE_TARGET=Z:$work/fake.exe WINEPATH=Z:$work/python/Library/bin
trap 'wineserver --kill || true' EXIT
# Python cannot start under Wine unless its streams are pipes.
true | wine "$work/python/python.exe" -m pytest -p no:cacheprovider --noconftest tests/test_desktop.py 2>&1 | cat
