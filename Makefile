# Each target sets up what it needs inside this folder, from uv.lock and without root.
# ARGS is passed on: make test ARGS="-k retry", make bench ARGS="hop --rounds 5".

BIN := .venv/bin
UV := $(shell uv --version >/dev/null 2>&1 && echo uv || echo .tools/bin/uv)
SYNC := $(UV) sync --frozen --inexact
# Most tests wait on other processes, so more run at once than a small machine has cores.
SPREAD ?= --numprocesses 3 --dist loadfile
PYTHON ?= $(shell for python in python3 python3.11 python3.12 python3.13 python3.14 python3.15; do \
	$$python -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null && echo $$python && break; done)

.PHONY: demo test test-model test-slow chaos soak format-sample lint layers bench dev-env uv

demo: $(UV)
	@$(SYNC) --no-default-groups
	@$(BIN)/orchestrator demo $(ARGS)

test: dev-env
	$(BIN)/pytest $(SPREAD) $(ARGS)

test-model: $(UV)
	@$(SYNC) --group model
	$(BIN)/pytest -m model $(ARGS)

test-slow: dev-env
	$(BIN)/pytest -m slow --numprocesses 2 --dist loadfile $(ARGS)

# make chaos SEED=7 DURATION=600 RUNS=20000. With no seed it picks one, and prints it.
chaos: dev-env
	$(BIN)/python -m tests.chaos $(SEED:%=--seed %) $(DURATION:%=--duration %) $(RUNS:%=--runs %)

soak: dev-env
	$(BIN)/python -m benchmarks.soak $(RUNS:%=--runs %)

format-sample: dev-env
	$(BIN)/python -m tests.data.sample

lint: dev-env layers
	$(UV) lock --check
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy

layers: dev-env
	rm -rf build/layers
	$(UV) build --quiet --out-dir build/layers
	$(BIN)/python -m zipfile --extract build/layers/*.whl build/layers/wheel
	cd build/layers/wheel && ../../../$(BIN)/lint-imports --no-cache ../../../pyproject.toml

bench: $(UV)
	@$(SYNC) --no-default-groups --group bench
	@$(BIN)/python -m benchmarks $(ARGS)

dev-env: $(UV)
	@$(SYNC)
	@$(BIN)/python -m compileall -q orchestrator workers graphs

.tools/bin/uv:
	@$(or $(PYTHON),$(error Python 3.11 or later is not on PATH. Install it, or pass PYTHON=/path/to/python)) scripts/get_uv.py
