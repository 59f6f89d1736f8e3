# PYTHON makes the environment; ARGS go to JupyterLab, pytest or the benchmarks.
PYTHON ?= python3
BIN := .venv/bin
BIOME := npx --yes @biomejs/biome@2.6.12
TSC := npx --yes --package typescript@7.1.2 tsc

# CUDA 13 needs a driver from 580 on and a card of compute capability 7.5 or more.
CUPY = $(shell nvidia-smi --query-gpu=driver_version,compute_cap --format=csv,noheader 2>/dev/null | \
	awk -F', *' 'NR == 1 && $$1 + 0 >= 525 { print ($$1 + 0 >= 580 && $$2 + 0 >= 7.5) ? "[cuda13]" : "[cuda12]" }')

.PHONY: lab setup test test-firefox test-cuda test-torch lint notebooks bench

lab: .venv/installed
	$(BIN)/caffeviz lab lab $(ARGS)

setup: .venv/tools

.venv/installed: pyproject.toml
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "caffeviz needs Python 3.11 or later: make PYTHON=python3.12")'
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --prefer-binary --editable ".$(CUPY)"
	touch $@

.venv/tools: .venv/installed
	$(BIN)/python -m pip install --prefer-binary --editable ".[test,lint,grading,site]"
	touch $@

# Each notebook, and each test file, stays in one process. ARGS=-n0 runs everything in this one.
PYTEST := $(BIN)/python -m pytest --numprocesses 2 --dist loadscope --no-loadscope-reorder \
	--nbval --nbval-current-env --nbval-sanitize-with notebooks/sanitize.cfg

test: setup
	OPENBLAS_NUM_THREADS=1 $(PYTEST) $(ARGS)

# On the card if there is one. If not, on a stand-in for CUDA's runtime, which is too slow for the lessons that
# train, and lacks lesson 14's float16 gemm.
ON_CUDA = $(if $(CUPY),CAFFEVIZ_DEVICE=cuda,../shared/hostcuda/run)
test-cuda: setup
	OPENBLAS_NUM_THREADS=1 $(ON_CUDA) $(PYTEST) \
		tests/cuda tests/core tests/trace tests/timeline tests/net notebooks/0*.ipynb notebooks/1[1-3]*.ipynb $(if $(CUPY),notebooks/14*.ipynb) $(ARGS)

test-torch: setup
	$(BIN)/python -c 'import torch' 2>/dev/null || $(BIN)/python -m pip install --prefer-binary torch==2.13.0
	OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 $(PYTEST) tests/torch notebooks/1[56]*.ipynb $(ARGS)

test-firefox: setup
	CAFFEVIZ_BROWSER=firefox $(BIN)/python -m pytest tests/browser $(ARGS)

lint: setup
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIOME) ci --colors=off --error-on-warnings
	$(TSC) --pretty false

notebooks: setup
	$(BIN)/python -m caffeviz.course.refresh notebooks $(ARGS)

bench: setup
	$(BIN)/python -m benchmarks $(ARGS)
