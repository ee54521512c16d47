# Each target sets up what it needs in .venv. Another interpreter: make PYTHON=python3.13 test
PYTHON ?= python3
BIN := .venv/bin
# Only a strict editable install shows mypy and import-linter the folders as one package.
INSTALL := $(BIN)/uv pip install --quiet --python $(BIN)/python --compile-bytecode \
	--config-settings editable_mode=strict --editable

.PHONY: demo test lint

demo: $(BIN)/uv
	$(INSTALL) .
	$(BIN)/reluproof demo

test: $(BIN)/uv
	$(INSTALL) '.[test]'
	$(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist worksteal

lint: $(BIN)/uv
	$(INSTALL) '.[lint]'
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

$(BIN)/uv:
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --disable-pip-version-check uv
