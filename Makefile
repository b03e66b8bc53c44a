# Every target sets up what it needs: a virtual environment, torch, and the native build.
PYTHON ?= python3
WERROR ?= OFF
BIN := .venv/bin
NATIVE := $(shell find csrc -name '*.h' -o -name '*.cpp')
INSTALL = $(BIN)/pip install --no-build-isolation --config-settings=build-dir=build \
	--config-settings=cmake.define.MPKERNELS_WERROR=$(WERROR) --editable

.PHONY: demo test lint bench clean

demo: .venv/has-examples
	$(BIN)/python examples/demo.py

test: .venv/has-dev
	$(BIN)/pytest -q

lint: .venv/has-dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/clang-format --dry-run --Werror $(NATIVE)

bench: .venv/has-dev
	$(BIN)/python -m benchmarks $(ARGS)

clean:
	rm -rf .venv build

.venv/has-torch:
	$(PYTHON) -m venv .venv
	$(BIN)/pip install torch==2.13.0 scikit-build-core nanobind cmake ninja
	touch $@

.venv/has-%: .venv/has-torch pyproject.toml CMakeLists.txt $(NATIVE)
	PATH="$(CURDIR)/$(BIN):$$PATH" $(INSTALL) ".[$*]"
	touch $@
