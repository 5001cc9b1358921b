PYTHON ?= python3
# The release that the benchmarks were measured on. Any torch from 2.11 works: make TORCH=torch
TORCH ?= torch==2.13.0
# Installing skips byte-compiling, which is slow, so Python must be free to cache what it imports.
unexport PYTHONDONTWRITEBYTECODE
BIN := $(CURDIR)/.venv/bin

.PHONY: demo test lint gpu generate

demo: .venv/.hinctl
	test -f demo/recipe.yaml || "$(BIN)/hinctl" init --example demo
	"$(BIN)/hinctl" run demo/recipe.yaml

generate: .venv/.hinctl
	"$(BIN)/python" -m tools.generate

# The tests' models are too small to gain from threads, so each core takes files of its own.
test: .venv/.dev
	OMP_NUM_THREADS=1 "$(BIN)/pytest" -n logical --maxprocesses 4 --dist loadfile

# Fails where torch sees no GPU, so that skipped tests cannot pass for a check.
gpu: .venv/.dev
	"$(BIN)/python" -c "import sys, torch; sys.exit(None if torch.cuda.is_available() else 'torch sees no GPU')"
	"$(BIN)/pytest" -k cuda
	"$(BIN)/python" -m benchmarks.relational --device cuda

lint: .venv/.dev
	"$(BIN)/ruff" check .
	"$(BIN)/ruff" format --check .
	"$(BIN)/mypy"
	"$(BIN)/lint-imports"

.venv/.hinctl: pyproject.toml
	test -x .venv/bin/pip || $(PYTHON) -m venv .venv
	"$(BIN)/pip" install --quiet --no-compile "$(TORCH)" --editable .
	touch $@

.venv/.dev: .venv/.hinctl
	"$(BIN)/pip" install --quiet --no-compile --editable ".[dev]"
	touch $@
