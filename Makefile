# Needs only Rust, Python 3.10 or later, and make. Everything else goes into .venv.

PYTHON ?= python3
RUNS ?= examples/runs
OLDEST_POLARS := 1.44.2

export VIRTUAL_ENV := $(CURDIR)/.venv
export PATH := $(VIRTUAL_ENV)/bin:$(PATH)
# Recipes read RUNS from the environment, so that a folder's name is never taken for shell code.
export RUNS
LIBRARIES := -p nccl-analysis -p nccl-parse -p nccl-archive
BIN := .venv/bin
RUST := Cargo.toml Cargo.lock $(shell find crates -type f)

.PHONY: build demo test test-python lint docs bench fuzz fuzz-coverage

build: .venv/built

demo: build
	rm -rf build/demo-archive
	$(BIN)/polars-nccl ingest "$$RUNS" --to build/demo-archive || test $$? = 1
	$(BIN)/polars-nccl summary build/demo-archive || test $$? = 1
ifeq ($(RUNS),examples/runs)
	@echo "These ranks shared one GPU, so the times are not typical of a cluster."
endif

test: build build/polars-$(OLDEST_POLARS)
	cargo test --locked $(LIBRARIES)
	$(BIN)/pytest -n auto
	PYTHONPATH="$(CURDIR)/build/polars-$(OLDEST_POLARS)" $(BIN)/pytest -n auto -m "not slow"

# For a change to Python alone. ONLY picks a folder of the tests, such as ONLY=check.
test-python: build
	$(BIN)/pytest -n auto -m "not slow and not native" $(ONLY:%=python/tests/%)

lint: .venv/synced
	cargo fmt --all --check
	cargo clippy --locked --workspace --all-targets -- -D warnings
	RUSTDOCFLAGS="-D warnings" cargo doc --locked --no-deps $(LIBRARIES)
	$(BIN)/python .ci/module_circles.py
	$(BIN)/ruff format --check
	$(BIN)/ruff check
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache --no-logo

docs: build
	$(BIN)/python .ci/api_reference.py > docs/api.md
	$(BIN)/python -m polars_nccl._check.manual > docs/rules.md

bench: build
	$(BIN)/python -m benches $(ONLY)

# Both need a C++ compiler, and the second LLVM's tools: see docs/fuzzing.md.
FUZZ_BUILD := cargo build --locked --release --target-dir build/fuzz -p nccl-fuzz --features link \
    $(or $(ONLY:%=--bin %),--bins)

fuzz:
	RUSTC_WORKSPACE_WRAPPER="$(CURDIR)/fuzz/rustc/fuzzing" $(FUZZ_BUILD)
	$(PYTHON) -m fuzz.runner run $(ONLY:%=--only %) $(SEEDS:%=--seeds %)

fuzz-coverage:
	RUSTC_WORKSPACE_WRAPPER="$(CURDIR)/fuzz/rustc/coverage" $(FUZZ_BUILD)
	PATH="$$(rustc --print target-libdir)/../bin:$$PATH" \
	    $(PYTHON) -m fuzz.runner coverage $(ONLY:%=--only %)

.venv/synced: pyproject.toml uv.lock
	test -x $(BIN)/uv || { $(PYTHON) -m venv .venv && $(BIN)/pip install --quiet uv; }
	$(BIN)/uv sync --frozen --all-extras --inexact --no-install-project
	touch $@

.venv/built: .venv/synced $(RUST)
	$(BIN)/maturin develop --release --locked --uv
	touch $@

build/polars-%: | .venv/synced
	$(BIN)/uv pip install --quiet --target $@ polars==$*
