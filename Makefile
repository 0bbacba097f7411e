PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint bench e2e soak fuzz

demo: .venv/has-base
	$(BIN)/ebbtide demo

test: .venv/has-dev
	$(BIN)/pytest -n auto

lint: .venv/has-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/has-bench
	$(BIN)/python -m bench

e2e soak: .venv/has-dev
	$(BIN)/python -m $@

fuzz: .venv/has-fuzz
	$(BIN)/python -m fuzz

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/has-base: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --disable-pip-version-check --editable .
	@touch $@

.venv/has-%: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --disable-pip-version-check --editable '.[$*]'
	@touch $@
