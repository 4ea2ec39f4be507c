PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: demo test faults lint bench schema constraints wheel install-check lowest

demo: $(VENV)/.installed
	$(BIN)/sparsedist demo demo

test: $(VENV)/.installed-dev
	$(BIN)/pytest -n 2 --dist loadfile

faults: $(VENV)/.installed-dev
	$(BIN)/pytest -n 2 -m faults

lint: $(VENV)/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --strict sparsedist
	$(BIN)/lint-imports

# Without these overrides, the peers' BLAS picks the best kernels for this CPU.
bench: $(VENV)/.installed-bench
	env -u OPENBLAS_CORETYPE -u OPENBLAS_L2_SIZE $(BIN)/python -m benchmarks $(SUITE)

schema: $(VENV)/.installed
	$(BIN)/sparsedist schema > configs/job.schema.json

# The wheel holds every file of the package, and works without the checkout.
wheel: $(VENV)/.installed
	rm -rf dist build/wheel
	$(BIN)/uv build --quiet --wheel
	$(BIN)/uv pip install --quiet --python $(BIN)/python --no-deps --target build/wheel dist/*.whl
	diff -r -x __pycache__ sparsedist build/wheel/sparsedist
	cd build/wheel && PYTHONPATH=. bin/sparsedist schema | diff - ../../configs/job.schema.json

# The demo, from a read-only install with the newest dependencies. SOURCE may be a git URL.
SOURCE ?= dist/*.whl
SCRATCH ?= $(or $(TMPDIR),/tmp)/sparsedist-install-check
install-check: wheel
	rm -rf $(SCRATCH) && mkdir $(SCRATCH)
	$(BIN)/uv venv --quiet --python $(PYTHON) $(SCRATCH)/venv
	$(UV_INSTALL) --link-mode copy --python $(SCRATCH)/venv $(SOURCE)
	.ci/as-newcomer $(SCRATCH)/venv sparsedist demo
	find $(SCRATCH)/venv-home -name '*.nbi' | grep -q .
	rm -rf $(SCRATCH)

# The tests, with each dependency at exactly the lowest version that pyproject.toml allows.
LOWEST := .venv-lowest
lowest: $(LOWEST)/.installed
	NUMBA_CACHE_DIR=$(abspath $(LOWEST))/kernels $(LOWEST)/bin/pytest $(or $(TESTS),-n 2 --dist loadfile)

$(LOWEST)/.installed: pyproject.toml | $(BIN)/uv
	$(BIN)/uv venv --quiet --allow-existing --python $(BIN)/python $(LOWEST)
	$(BIN)/uv pip compile --quiet pyproject.toml --python $(LOWEST) --resolution lowest-direct \
		--no-deps --extra s3 --extra gcs --extra kubernetes > $(LOWEST)/lowest.txt
	$(UV_INSTALL) --python $(LOWEST) -c $(LOWEST)/lowest.txt -e ".[dev,gcs]"
	touch $@

constraints: | $(BIN)/uv
	$(BIN)/uv pip compile --quiet pyproject.toml --universal --python-version 3.11 --upgrade \
		--extra dev --extra s3 --extra kubernetes --no-annotate \
		--custom-compile-command "make constraints" -o deploy/constraints.txt

$(BIN)/uv:
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet uv

# Unlike pip, uv leaves out the bytecode unless asked, and each new process then starts slowly.
UV_INSTALL = $(BIN)/uv pip install --quiet --compile-bytecode
INSTALL = $(UV_INSTALL) --python $(BIN)/python -c deploy/constraints.txt -e

$(VENV)/.installed: pyproject.toml deploy/constraints.txt | $(BIN)/uv
	$(INSTALL) .
	touch $@

$(VENV)/.installed-%: pyproject.toml deploy/constraints.txt | $(BIN)/uv
	$(INSTALL) ".[$*]"
	touch $@
