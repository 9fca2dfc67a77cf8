PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/pip install -q

# The tests start many processes, and only the first should have to compile what it imports.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: fit test lint pytest bench

fit: .venv/.base
	$(BIN)/flowzoo fit

test: lint pytest

lint: .venv/.dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/lint-imports
	$(BIN)/mypy

pytest: .venv/.dev
	$(BIN)/pytest -q -n auto --maxprocesses 4 --dist worksteal

bench: .venv/.bench
	$(BIN)/python benchmarks/run.py

$(BIN)/pip:
	$(PYTHON) -m venv .venv

# The versions of torch and torchvision that the tests and the figures in docs/ were run with.
.venv/.base: pyproject.toml | $(BIN)/pip
	$(INSTALL) torch==2.14.1 torchvision==0.29.1 -e .
	touch $@

.venv/.dev .venv/.bench: .venv/.%: .venv/.base
	$(INSTALL) -e ".[$*]"
	touch $@
