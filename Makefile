# Every target sets up what it needs: a virtual environment, torch, and the native build.
PYTHON ?= python3
WERROR ?= OFF
DEVICE ?= cpu
BIN := .venv/bin
CLIENTS := build/clients
NATIVE := $(shell find csrc -name '*.h' -o -name '*.cpp')
# These compile when they run, so an edit needs no new build.
UNBUILT := $(wildcard csrc/cuda/*.cuh $(addprefix tests/cuda/emulator/*,.h .cpp) benchmarks/*.cpp)
# Neighbouring tests stay with one worker, and so share their imports and fixtures.
# Threads that spin while they wait would take the other worker's core.
PYTEST := OMP_WAIT_POLICY=passive OPENBLAS_NUM_THREADS=1 $(BIN)/pytest -q -n 2 --dist worksteal
INSTALL = $(BIN)/pip install --no-build-isolation --config-settings=build-dir=build \
	--config-settings=cmake.define.MPKERNELS_WERROR=$(WERROR) --editable

.PHONY: demo test test-all test-cuda test-without-openmp test-clients sanitize sanitize-quick \
	sanitize-build lint docs bench bench-models sweep scaling clean

demo: .venv/has-examples
	$(BIN)/python examples/demo.py

test: .venv/has-dev
	$(PYTEST) $(ARGS)

test-all: .venv/has-dev
	$(PYTEST) --all $(ARGS)

test-cuda: .venv/has-dev
	$(PYTEST) -m cuda $(ARGS)

test-without-openmp: .venv/has-dev
	MPKERNELS_OPENMP=0 $(PYTEST) -m "not cuda" tests/backends tests/ops tests/sampling $(ARGS)

# Real clients under the name dgl, plain and fused. Then what depends on DGL's release, on 1.1.3.
test-clients: $(CLIENTS)/ready
	$(CLIENTS)/bin/pytest -q tests/clients $(ARGS)
	$(CLIENTS)/bin/python -m mpkernels run --fuse -m pytest -q --fuse-all \
		tests/clients/test_trainers.py
	PYTHONPATH=$(CLIENTS)/dgl-1.1.3 $(CLIENTS)/bin/pytest -q \
		$(addprefix tests/compat/test_,plugin.py conversion.py pickles.py checkpoints.py)

sanitize: .venv/has-dev
	scripts/sanitize all $(ARGS)

sanitize-quick: .venv/has-dev
	scripts/sanitize quick $(ARGS)

sanitize-build: .venv/has-tools
	scripts/sanitize build

lint: .venv/has-dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/clang-format --dry-run --Werror $(NATIVE) $(UNBUILT)

docs: .venv/has-dev
	$(BIN)/python scripts/api_reference.py

bench: .venv/has-dev
	$(BIN)/python -m benchmarks --device $(DEVICE) $(ARGS)

bench-models: $(CLIENTS)/ready
	$(CLIENTS)/bin/python -m benchmarks.models $(ARGS)

sweep scaling: .venv/has-dev
	$(BIN)/python -m benchmarks.$@ $(ARGS)

clean:
	rm -rf .venv build

# What the build will need is checked first, since torch is a long download.
.venv/has-tools:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11))' || \
		{ echo "Python 3.11 or newer is needed: try make PYTHON=python3.11"; exit 1; }
	@echo '#include <span>' | $(CXX) -std=c++20 -fsyntax-only -xc++ - || \
		{ echo "A C++20 compiler is needed: set CXX"; exit 1; }
	$(PYTHON) -m venv .venv
	$(BIN)/pip install scikit-build-core nanobind cmake ninja
	touch $@

.venv/has-torch: | .venv/has-tools
	$(BIN)/pip install torch==2.13.0
	touch $@

.venv/has-%: .venv/has-torch pyproject.toml CMakeLists.txt $(NATIVE)
	PATH="$(CURDIR)/$(BIN):$$PATH" $(INSTALL) ".[$*]"
	touch $@

# An environment without DGL, which shares this checkout and the native build in .venv.
$(CLIENTS)/ready: tests/clients/requirements.txt | .venv/has-examples
	$(PYTHON) -m venv $(CLIENTS)
	$(CLIENTS)/bin/pip install --requirement $<
	$(CLIENTS)/bin/pip install --no-deps alignn==2025.4.1 matgl==1.3.0
	$(CLIENTS)/bin/pip install --no-deps --upgrade --target $(CLIENTS)/dgl-1.1.3 dgl==1.1.3
	$(CLIENTS)/bin/pip install --no-deps --upgrade --target $(CLIENTS)/dgl-2.1.0 dgl==2.1.0
	ln -sf $(CURDIR)/.venv/lib/*/site-packages/_mpkernels.*.so $(CLIENTS)/lib/*/site-packages
	touch $@
