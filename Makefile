# `make demo` and `make test` set up a virtual environment in .venv by themselves.
PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint

demo: .venv/installed
	$(BIN)/wapyti train -p patterns/references.txt data/train.txt .venv/references.model
	$(BIN)/wapyti label -m .venv/references.model data/test.txt .venv/labelled.txt
	sed '/^$$/q' .venv/labelled.txt
	$(BIN)/wapyti eval .venv/labelled.txt

test: .venv/dev
	$(BIN)/pytest -q

lint: .venv/dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install -q -e .
	$(BIN)/python -m compileall -q wapyti
	touch $@

.venv/dev: .venv/installed
	$(BIN)/pip install -q -e '.[dev]'
	touch $@
