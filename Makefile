PYTHON ?= python3
BIN := .venv/bin
PYTEST := $(BIN)/pytest -q -n auto --maxprocesses 4 --dist loadfile --no-loadscope-reorder
KERNEL := $(wildcard src/posterity/_native/c/*)
PACKAGE := pyproject.toml setup.py $(KERNEL)
# An install goes on if the kernel does not compile, and must not then leave an older one in use.
INSTALL := rm -f src/posterity/_native/*.so && $(BIN)/python -m pip install --quiet --editable

.PHONY: demo test test-torch sweeps sanitize lint format docs dist check-install studies sbc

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

# Python itself is not built with AddressSanitizer, so its runtime is loaded first, and the C++
# runtime with it, whose exceptions it intercepts. Python frees little at exit, so leaks are ignored.
sanitize: .venv/.dev  ## The kernel's tests, watched for bad addresses and undefined behaviour.
	mkdir -p build
	gcc -O0 -g1 -std=gnu11 -fsanitize=address,undefined -fno-sanitize-recover=all -Wno-psabi \
		-fPIC -shared -pthread $(filter %.c,$(KERNEL)) -lm -o build/sanitized.so
	LD_PRELOAD="$$(gcc -print-file-name=libasan.so) $$(gcc -print-file-name=libstdc++.so.6)" \
		ASAN_OPTIONS=detect_leaks=0 SANITIZED_KERNEL=$(CURDIR)/build/sanitized.so \
		$(PYTEST) --capture=sys -m "not sweep" tests/native

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/clang-format --dry-run --Werror $(KERNEL)
	mkdir -p build
	$(CC) -O2 -std=gnu11 -Wall -Wextra -Werror -Wno-psabi -fPIC -shared -pthread \
		$(filter %.c,$(KERNEL)) -lm -o build/lint.so

format: .venv/.dev
	$(BIN)/ruff format .
	$(BIN)/clang-format -i $(KERNEL)

docs: .venv/.dev  ## Build the manual into site/.
	$(BIN)/mkdocs build --strict

dist: .venv/.dev  ## Build the sdist, and the wheel from it, into dist/.
	rm -rf dist
	$(BIN)/python -m build

check-install: dist  ## Install in every way, outside the checkout, and fit. Needs uv.
	.ci/check-install

studies: .venv/.torch  ## Rewrite the studies' tables and figures in docs/studies.
	$(BIN)/python examples/motorcycle.py
	$(BIN)/python examples/concrete.py
	$(BIN)/python examples/sine_laplace.py
	$(BIN)/python examples/digits_laplace.py
	$(BIN)/python examples/unet_laplace.py

sbc: bench-sbc  ## Simulation-based calibration of the samplers.

bench-%: .venv/.bench  ## Run benchmarks/%.py, as in: make bench-uci ARGS="--data DIR"
	$(BIN)/python -m benchmarks.$* $(ARGS)

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("posterity needs Python 3.11 or newer. Name one: make PYTHON=python3.12")'
	$(PYTHON) -m venv .venv

.venv/.runtime: $(PACKAGE) | $(BIN)/python
	$(INSTALL) .
	touch $@

.venv/.dev: $(PACKAGE) | $(BIN)/python
	$(INSTALL) ".[dev]"
	touch $@ .venv/.runtime

.venv/.torch: .venv/.dev
	$(BIN)/python -m pip install --quiet torch==2.13.0 transformers accelerate
	touch $@

.venv/.bench: .venv/.dev
	$(BIN)/python -m pip install --quiet "catboost==1.2.*"
	touch $@
