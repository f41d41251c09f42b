PYTHON ?= python3
BIN := .venv/bin
PYTEST := $(BIN)/pytest -q -n auto --maxprocesses 4 --dist loadfile --no-loadscope-reorder

.PHONY: demo test test-torch sweeps lint docs dist studies sbc

demo: .venv/.runtime  ## Fit the concrete table and predict from the saved model.
	mkdir -p build
	$(BIN)/posterity fit examples/concrete.csv --target strength --out build/concrete.posterity
	$(BIN)/posterity predict build/concrete.posterity examples/concrete.csv --out build/concrete.csv
	head -n 4 build/concrete.csv

test: .venv/.dev
	$(PYTEST) -m "not sweep" --ignore tests/torch_networks

test-torch: .venv/.torch  ## Laplace on PyTorch modules.
	$(PYTEST) tests/torch_networks

sweeps: .venv/.dev  ## The tests that go through every method, likelihood and page of the manual.
	$(PYTEST) -m sweep --ignore tests/torch_networks

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: .venv/.dev  ## Build the manual into site/.
	$(BIN)/mkdocs build --strict

dist: .venv/.dev  ## Build the sdist, and the wheel from it, into dist/.
	$(BIN)/python -m build

studies: .venv/.dev  ## Rewrite the studies' tables and figures in docs/studies.
	$(BIN)/python examples/motorcycle.py
	$(BIN)/python examples/concrete.py
	$(BIN)/python examples/sine_laplace.py
	$(BIN)/python examples/digits_laplace.py --out docs/studies

sbc: .venv/.runtime  ## Simulation-based calibration of both samplers.
	$(BIN)/python -m benchmarks.sbc

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("posterity needs Python 3.11 or newer. Name one: make PYTHON=python3.12")'
	$(PYTHON) -m venv .venv

.venv/.runtime: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

.venv/.dev: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[dev]"
	touch $@ .venv/.runtime

.venv/.torch: .venv/.dev
	$(BIN)/python -m pip install --quiet torch==2.13.0
	touch $@
