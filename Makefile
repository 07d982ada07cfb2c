PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
PEERS := .venv-peers
LOWEST := .venv-lowest
EXTENSION := editors/vscode

.PHONY: demo test test-lowest lint generated bench vsix

demo: $(VENV)/.installed
	$(BIN)/threadlang compile examples/triage.thread -o generated/triage_flow.py
	$(BIN)/python generated/triage_flow.py --dry-run --trace --input ticket="I was charged twice."

test: $(VENV)/.installed-dev
	$(BIN)/pytest -n auto $(TESTS)

# Tests that between them use every dependency.
LOWEST_TESTS := tests/fixtures/test_released_behaviour.py tests/test_telemetry.py \
	tests/codegen/test_module.py::test_the_committed_examples_are_current \
	tests/cli/test_other_tools.py tests/cli/test_terminal.py tests/clients/test_keys.py \
	tests/cost/test_costs.py tests/files/test_file.py tests/lsp/test_server.py \
	tests/runtime/test_reading_replies.py tests/runtime/test_tool_signatures.py \
	tests/server/test_api.py tests/temporal/test_questions.py
LOWEST_PIP := $(LOWEST)/bin/python -m pip install --quiet --disable-pip-version-check

# The MCP SDK needs later releases of some dependencies than we do, so it is installed afterwards.
test-lowest:
	$(PYTHON) -m venv --clear $(LOWEST)
	$(PYTHON) tests/lowest.py temporal lsp otel > $(LOWEST)/requirements.txt
	$(LOWEST_PIP) --editable . --requirement $(LOWEST)/requirements.txt opentelemetry-sdk
	$(LOWEST)/bin/pytest -q -n auto -k 'not conventions_package' $(LOWEST_TESTS)
	$(LOWEST_PIP) $$($(PYTHON) tests/lowest.py mcp | grep ^mcp==) opentelemetry-sdk
	$(LOWEST)/bin/pytest -q -n auto tests/mcp/test_servers.py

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
