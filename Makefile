PYTHON ?= python3
TARGET ?= demo
BIN := .venv/bin
# The editable install links each file, so adding or removing one must repeat it.
FOLDERS := $(shell find adapters corpora fuzzer models reports -type d ! -name __pycache__)
AS_ROOT := $(if $(filter 0,$(shell id -u)),,sudo)
TOOLS := mednafen mame pcsxr ares libretro-beetle-psx xvfb libgl1-mesa-dri chromium firefox-esr gcc g++ clang \
  libclang-rt-dev rustc cargo golang-go default-jdk-headless ghdl git
# More than the cores, since many tests wait for a timeout.
SIDE_BY_SIDE := -n $(shell expr $$(getconf _NPROCESSORS_ONLN) + 1) --maxprocesses 8 --dist worksteal
QUICK := $(patsubst %,tests/test_%.py,model graph edits reading runner report desktop)
LOWEST := $(QUICK) $(patsubst %,tests/test_%.py,run service cluster sweeps baselines bad_input)

.PHONY: run test quick tools lint test-lowest test-wine

run: .venv/installed
	$(BIN)/gtefuzz run --target "$$TARGET" --exit-zero
run: export TARGET := $(TARGET)

test: .venv/dev
	$(BIN)/pytest $(SIDE_BY_SIDE)

quick: .venv/dev
	$(BIN)/pytest $(SIDE_BY_SIDE) $(QUICK)

# What the tests need besides Python, on Debian or Ubuntu.
tools:
	dpkg --status $(TOOLS) >/dev/null 2>&1 || { $(AS_ROOT) apt-get update -qq && \
	  $(AS_ROOT) env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends $(TOOLS); }

# With each dependency at the oldest version that pyproject.toml allows.
test-lowest: .venv/dev
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python build/lowest
	$(BIN)/uv pip install --quiet --python build/lowest --resolution lowest-direct --all-extras -r pyproject.toml
	$(BIN)/uv pip install --quiet --python build/lowest --no-deps .
	build/lowest/bin/pytest $(SIDE_BY_SIDE) $(LOWEST)

test-wine: .venv/dev
	tests/under_wine.sh

lint: .venv/dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache --no-logo

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml $(FOLDERS) | $(BIN)/pip
	$(BIN)/pip install --quiet --disable-pip-version-check -e . --config-settings editable_mode=strict
	touch $@

.venv/dev: pyproject.toml $(FOLDERS) | $(BIN)/pip
	$(BIN)/pip install --quiet --disable-pip-version-check -e '.[dev]' --config-settings editable_mode=strict
	touch $@ .venv/installed
