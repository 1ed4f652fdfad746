PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint requirements.lock --editable
PYTEST := $(BIN)/pytest -q -n auto --dist loadgroup
# With this set, each of pytest's workers would rewrite the assertions of all tests, at each run.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo check test compiled lint generate lock

demo: .venv/installed
	rm -rf demo
	$(BIN)/tflogs ingest examples/logs --store demo/store --label repository=examples
	@echo
	$(BIN)/tflogs rates --store demo/store
	@echo
	$(BIN)/tflogs crashes --store demo/store
	@echo
	$(BIN)/python examples/fleet.py demo/fleet-logs
	for folder in demo/fleet-logs/*; do \
		$(BIN)/tflogs ingest $$folder --store demo/fleet --label repository=$${folder##*/} || exit; \
	done
	@echo
	$(BIN)/tflogs advisories --store demo/fleet
	@echo
	$(BIN)/tflogs report --store demo/fleet --week latest --out demo/report
	@echo
	@echo "To see all this in a browser:"
	@echo "  $(BIN)/tflogs ui --store demo/fleet"

# Without the tests that need an outside program. Those in tests/deploy all need pip, git or a linter.
check: lint compiled
	CI= NO_PROGRAMS=1 $(PYTEST) --ignore tests/deploy

test: lint compiled
	$(PYTEST)

# The tests start hundreds of processes.
compiled: .venv/installed-dev
	$(BIN)/python -m compileall -q pipeline

lint: .venv/installed-dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo

# The files that derive from declarations in the code.
generate: .venv/installed-dev
	$(BIN)/python -m harness.generate

lock:
	uv pip compile --quiet --universal --python-version 3.11 --all-extras --no-header --no-annotate \
		pyproject.toml --output-file requirements.lock

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml requirements.lock | $(BIN)/python
	$(INSTALL) .
	touch $@

.venv/installed-dev: pyproject.toml requirements.lock | $(BIN)/python
	$(INSTALL) '.[dev]'
	touch $@ .venv/installed
