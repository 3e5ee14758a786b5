# Every target sets up what it needs in $(VENV), with any Python from 3.11 on.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
# The tests mostly compile, which keeps one core busy for each worker.
# OpenBLAS's idle threads would spin, and starve the other workers.
PYTEST := OPENBLAS_NUM_THREADS=1 $(BIN)/python -m pytest --numprocesses=auto --maxprocesses=4 --dist=worksteal

.PHONY: demo notebooks test validate lint docs bench

demo: $(VENV)/.base
	$(BIN)/jaxsim demo

notebooks: $(VENV)/.notebooks
	$(BIN)/jupyter lab notebooks

test: $(VENV)/.dev
	XLA_PYTHON_CLIENT_PREALLOCATE=false $(PYTEST)

validate: $(VENV)/.dev
	XLA_PYTHON_CLIENT_PREALLOCATE=false $(PYTEST) -m 'validate or slow' -raP

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

docs: $(VENV)/.dev
	$(BIN)/python docs/build_api.py

bench: $(VENV)/.bench
	for script in benchmarks/*_vs_*.py; do echo "## $$script"; $(BIN)/python $$script || exit; done

$(VENV)/.base: pyproject.toml
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("jaxsim needs Python 3.11 or newer. Name one, as in: make demo PYTHON=python3.12")'
	test -x $(BIN)/pip || $(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

$(VENV)/.dev $(VENV)/.bench $(VENV)/.notebooks: $(VENV)/.%: $(VENV)/.base
	$(BIN)/python -m pip install --quiet --editable '.[$*]'
	touch $@
