PYTHON ?= python3
TARGET ?= demo
BIN := .venv/bin
# The editable install links each file, so adding or removing one must repeat it.
FOLDERS := $(shell find adapters corpora fuzzer models reports -type d ! -name __pycache__)

.PHONY: run test lint

run: .venv/installed
	$(BIN)/gtefuzz run --target "$$TARGET" --exit-zero
run: export TARGET := $(TARGET)

test: .venv/dev
	$(BIN)/pytest -n 2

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
