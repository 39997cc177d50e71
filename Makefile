PYTHON ?= python3
VENV ?= .venv
HOURS ?= 8
ARGS ?=

.PHONY: check overnight test lint

check: $(VENV)/.installed
	$(VENV)/bin/pytest -n auto --dist worksteal props $(ARGS)

overnight: $(VENV)/.installed
	$(VENV)/bin/pytest -n auto --fpcheck-hours $(HOURS) $(ARGS)

test: $(VENV)/.installed-test
	$(VENV)/bin/pytest -n auto --dist worksteal tests $(ARGS)

lint: $(VENV)/.installed-dev
	$(VENV)/bin/ruff check .
	$(VENV)/bin/ruff format --check .
	$(VENV)/bin/mypy

$(VENV)/.installed: pyproject.toml
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "fpcheck needs Python 3.11 or newer: try make PYTHON=python3.11")'
	test -x $(VENV)/bin/pip || $(PYTHON) -m venv $(VENV)
	$(VENV)/bin/pip install --quiet --editable .
	touch $@

$(VENV)/.installed-%: $(VENV)/.installed
	$(VENV)/bin/pip install --quiet --editable '.[$*]'
	touch $@
