PYTHON ?= python3
BIN := .venv/bin

.PHONY: fit test bench

fit: .venv/.base
	$(BIN)/flowzoo fit

test: .venv/.dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/python -m compileall -q flowzoo plugins  # for the many processes that tests start
	$(BIN)/pytest -q -n auto --maxprocesses 4 --dist worksteal

bench: .venv/.bench
	$(BIN)/python benchmarks/run.py

# The versions of torch and torchvision that the tests and the figures in docs/ were run with.
.venv/.base: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install -q torch==2.14.1 torchvision==0.29.1
	$(BIN)/pip install -q -e .
	touch $@

.venv/.dev .venv/.bench: .venv/.%: .venv/.base
	$(BIN)/pip install -q -e ".[$*]"
	touch $@
