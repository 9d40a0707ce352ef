PYTHON ?= python3
BIN := .venv/bin

.PHONY: run test check wheel-check floors-check

run: .venv/.run
	$(BIN)/imgtui standin_data

test: .venv/.dev
	$(BIN)/pytest -q -n 2 --dist worksteal

check: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

wheel-check: .venv/.dev
	bash .ci/wheel

floors-check:
	PYTHON=$(PYTHON) bash .ci/floors

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.run: pyproject.toml | $(BIN)/python
	$(BIN)/pip install -e .
	touch $@

.venv/.dev: pyproject.toml | $(BIN)/python
	$(BIN)/pip install -e '.[dev]'
	touch $@ .venv/.run
