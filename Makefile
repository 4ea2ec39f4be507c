PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: demo test faults lint bench constraints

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
