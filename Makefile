# Every target sets up what it needs in $(VENV), with any Python from 3.11 on.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
# The tests mostly compile, which keeps one core busy for each worker.
# OpenBLAS's idle threads would spin, and starve the other workers.
PYTEST := OPENBLAS_NUM_THREADS=1 XLA_PYTHON_CLIENT_PREALLOCATE=false TF_CPP_MIN_LOG_LEVEL=3 \
	$(BIN)/python -m pytest --numprocesses=auto --maxprocesses=4 --dist=worksteal

# The extra for this machine's GPU, if any. CUDA 13 needs a driver from 580 on, and Turing or newer.
GPU ?= $(shell nvidia-smi --query-gpu=driver_version,compute_cap --format=csv,noheader 2>/dev/null \
	| awk -F, '/^[0-9]/ { seen = 1; old += $$1 + 0 < 580 || $$2 + 0 < 7.5 } \
		END { if (seen) print old ? "cuda12" : "cuda13" }')

.PHONY: demo notebooks gallery test test-slow validate lint docs bench

demo: $(VENV)/.base
	$(BIN)/jaxsim demo

notebooks: $(VENV)/.notebooks
	$(BIN)/jupyter lab notebooks

gallery: $(VENV)/.dev
	$(BIN)/python notebooks/store.py

test: $(VENV)/.dev
	$(PYTEST)

test-slow: $(VENV)/.dev
	$(PYTEST) -m 'slow and not validate' --durations=20

validate: $(VENV)/.dev
	$(PYTEST) -m 'validate or slow' --full-optimization -raP

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: $(VENV)/.dev
	$(BIN)/python docs/build_api.py

bench: $(VENV)/.bench
	$(BIN)/python benchmarks/run.py $(ONLY)

$(VENV)/.base: pyproject.toml
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("jaxsim needs Python 3.11 or newer. Name one, as in: make demo PYTHON=python3.12")'
	test -x $(BIN)/pip || $(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --editable '.$(GPU:%=[%])'
	touch $@

$(VENV)/.dev $(VENV)/.bench $(VENV)/.notebooks: $(VENV)/.%: $(VENV)/.base
	$(BIN)/python -m pip install --quiet --editable '.[$*]'
	touch $@
