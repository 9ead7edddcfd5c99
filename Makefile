PYTHON ?= python3
BIN := .venv/bin
# The major version of the HTCondor daemons: 25 or 23. They are unpacked into .tools.
export HTCONDOR ?= 25
export PATH := $(CURDIR)/.tools/$(HTCONDOR)/bin:$(PATH)
# Most end-to-end tests wait on daemons, so more of them run at once than there are cores.
TEST_JOBS ?= 6

.PHONY: demo test lint test-matrix test-lowest soak bench tools checkers clean

demo: tools
	$(BIN)/dagwarden demo

test: tools checkers
	$(BIN)/pytest -n $(TEST_JOBS) --dist worksteal -m 'not soak and not alone' $(TESTS)
	$(BIN)/pytest -n 3 -m 'alone and not soak' $(TESTS)

lint: .venv/dev-ready
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

test-matrix:
	$(MAKE) test HTCONDOR=23 TESTS=tests/e2e

# The lowest version of each dependency that pyproject.toml allows. Run it when a bound changes.
test-lowest: tools checkers
	$(BIN)/pip install --quiet uv
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python .venv/lowest
	$(BIN)/uv pip install --python .venv/lowest --resolution lowest-direct --editable '.[notify]'
	$(BIN)/uv pip install --quiet --python .venv/lowest --editable '.[dev]'
	.venv/lowest/bin/pytest -n $(TEST_JOBS) -m 'not soak and not alone' $(TESTS)

soak: tools .venv/dev-ready
	$(BIN)/pytest -m soak --timeout 3600

bench: tools .venv/dev-ready
	$(BIN)/pip install --quiet --editable '.[bench]'
	$(BIN)/python -m bench $(ONLY)

tools: .venv/ready
	@$(BIN)/python -m deploy.tools.daemons $(HTCONDOR)

# Prometheus, Chromium and systemd-analyze, which only the tests need.
checkers: .venv/dev-ready
	@$(BIN)/python -m deploy.tools.checkers

.venv/dev-ready: .venv/ready
	$(BIN)/pip install --quiet --editable '.[dev]'
	touch $@

.venv/ready: pyproject.toml
	@$(PYTHON) -c 'import sys, ensurepip; sys.exit(sys.version_info < (3, 11))' || \
		{ echo "Install Python 3.11 or later with venv (Debian: python3-venv), or set PYTHON." >&2; exit 1; }
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable .
	touch $@

clean:
	rm -rf .venv .tools
