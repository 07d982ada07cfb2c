PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
PEERS := .venv-peers
EXTENSION := editors/vscode

.PHONY: demo test lint generated bench vsix

demo: $(VENV)/.installed
	$(BIN)/threadlang compile examples/triage.thread -o generated/triage_flow.py
	$(BIN)/python generated/triage_flow.py --dry-run --trace --input ticket="I was charged twice."

test: $(VENV)/.installed-dev
	$(BIN)/pytest -n auto

lint: $(VENV)/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --strict
	$(BIN)/lint-imports --no-cache
	$(BIN)/threadlang fmt --check examples threadlang

generated: $(VENV)/.installed
	$(BIN)/threadlang compile examples/*.thread -o generated
	$(BIN)/threadlang compile threadlang/apps examples/streaming_app

bench: $(VENV)/.installed-dev $(PEERS)/.installed
	$(BIN)/python tests/benchmarks/run.py $(PEERS)/bin/python $(SECTIONS)

vsix: $(EXTENSION)/node_modules/.installed
	cd $(EXTENSION) && npm run package

$(EXTENSION)/node_modules/.installed: $(EXTENSION)/package.json
	cd $(EXTENSION) && npm install --ignore-scripts --no-audit --no-fund
	touch $@

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable .
	touch $@

$(VENV)/.installed-dev: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable '.[dev]'
	touch $@ $(VENV)/.installed

# The original has our package's name, so the peers get an environment of their own.
$(PEERS)/.installed:
	$(PYTHON) -m venv $(PEERS)
	$(PEERS)/bin/python -m pip install --quiet --disable-pip-version-check \
		threadlang==0.14.0 'langgraph>=1.3,<2' 'langgraph-checkpoint-sqlite>=3.2,<4' \
		'openai>=3,<4' 'burr>=0.42,<1' 'baml-py>=0.226,<1' 'pydantic-ai-slim[openai,anthropic]>=2.85,<3'
	touch $@
