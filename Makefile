PYTHON ?= python3
BIN := .venv/bin
BUILT_FROM := pyproject.toml CMakeLists.txt $(wildcard native/*.* native/*/*.*)

.PHONY: install demo test lint pytest test-gpu test-oldest test-qemu test-wine test-installs test-asan bench docs wheel format

install: .venv/installed

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed: $(BUILT_FROM) | $(BIN)/python
	$(BIN)/pip install --quiet --editable .
	touch $@

# This builds the extension too, so it comes before .venv/installed among a target's needs.
.venv/with-%: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet $(PIP_FLAGS) --editable ".[$*]"
	touch $@ .venv/installed

# The tests compile the modules that they import, which are few of all those installed.
.venv/with-test: PIP_FLAGS := --no-compile
pytest: export PYTHONDONTWRITEBYTECODE :=

demo: .venv/with-hub .venv/installed
	mkdir -p build
	$(BIN)/eigenpack pack hf://sentence-transformers/all-MiniLM-L6-v2 -o build/tokens.epk
	$(BIN)/eigenpack analogy build/tokens.epk man king woman -k 3
	$(BIN)/eigenpack analogy build/tokens.epk france paris japan -k 3

test: .venv/with-test .venv/installed
	$(MAKE) --no-print-directory --jobs 2 lint pytest

lint: .venv/with-test .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --cache-dir build/imports

# Tests often wait for a disk or a browser, so three workers keep two cores busy.
pytest: .venv/with-test .venv/installed
	OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 $(BIN)/pytest --numprocesses 3 --dist loadfile

# This uses the Python that is on the path, since a GPU needs a build of PyTorch of its own.
test-gpu:
	EIGENPACK_TEST_DEVICE=cuda $(PYTHON) -m pytest tests/test_devices.py

test-oldest:
	PYTHON=$(PYTHON) bash tests/foreign/oldest.sh

test-qemu: .venv/installed
	bash tests/foreign/qemu.sh

test-wine: .venv/with-test .venv/installed
	bash tests/foreign/wine.sh

test-installs:
	PYTHON=$(PYTHON) bash tests/foreign/installs.sh

test-asan: .venv/with-test .venv/installed
	bash tests/foreign/asan.sh

# Without their dependencies, so that these two cannot change the versions of other packages.
.venv/peers: .venv/with-bench
	$(BIN)/pip install --quiet --no-deps lorann scann
	touch $@

bench: .venv/with-bench .venv/installed .venv/peers
	$(BIN)/python benchmarks/race.py
	$(BIN)/python benchmarks/search.py

docs: .venv/with-docs .venv/installed
	$(BIN)/python docs/reference.py

wheel: | $(BIN)/python
	$(BIN)/pip wheel --no-deps --wheel-dir dist .

format: .venv/with-test
	$(BIN)/ruff check --fix .
	$(BIN)/ruff format .
