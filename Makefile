PYTHON ?= python3
VENV ?= .venv
HOURS ?= 8
ARGS ?=
LOWEST ?= .venv-lowest
EXTRAS ?= test
LOWEST_TESTS ?= tests/unit $(patsubst %,tests/integration/test_%.py,commands docs nights own_properties)

.PHONY: check overnight quick test lint lowest

check: $(VENV)/.installed
	$(VENV)/bin/pytest -n auto --dist worksteal props $(ARGS)

overnight: $(VENV)/.installed
	$(VENV)/bin/pytest -n auto --fpcheck-hours $(HOURS) $(ARGS)

quick: $(VENV)/.installed-test
	$(VENV)/bin/pytest -q -n auto --dist worksteal tests/unit $(ARGS)

test: $(VENV)/.installed-test
	$(VENV)/bin/pytest -n auto --dist worksteal tests $(ARGS)

lint: $(VENV)/.installed-dev
	$(VENV)/bin/ruff check .
	$(VENV)/bin/ruff format --check .
	$(VENV)/bin/lint-imports
	$(VENV)/bin/mypy

# A short suite, with each dependency at the least version that pyproject.toml allows.
lowest:
	$(PYTHON) -m venv --clear $(LOWEST)
	grep -oE '"[a-z0-9_-]+>=[0-9.]+"' pyproject.toml | tr -d '"' | sed 's/>=/==/' > $(LOWEST)/versions.txt
	$(LOWEST)/bin/pip install --quiet --constraint $(LOWEST)/versions.txt --editable '.[$(EXTRAS)]'
	$(LOWEST)/bin/pytest -q -n auto --dist worksteal props --fpcheck-seed=1 --fpcheck-effort=0.1 \
		--fpcheck-format=e4m3 --fpcheck-format=bfloat16 --fpcheck-activation=gelu -k 'not test_proof or wipe'
	$(LOWEST)/bin/pytest -q -n auto --dist worksteal $(LOWEST_TESTS)

$(VENV)/.installed: pyproject.toml
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "fpcheck needs Python 3.11 or newer: try make PYTHON=python3.11")'
	test -x $(VENV)/bin/pip || $(PYTHON) -m venv $(VENV)
	$(VENV)/bin/pip install --quiet --editable .
	touch $@

$(VENV)/.installed-%: $(VENV)/.installed
	$(VENV)/bin/pip install --quiet --editable '.[$*]'
	touch $@
