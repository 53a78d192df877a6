PYTHON ?= python3
BIN := .venv/bin

.PHONY: lab
lab: .venv/.course
	$(BIN)/course lab

# The newest release of a package may have no wheel for this machine, as with numba on an Intel Mac.
.venv/.course: pyproject.toml
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or newer is needed. Name one: make PYTHON=python3.12")'
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --prefer-binary --editable .
	touch $@

# For developers

.PHONY: test lint slow bench pictures
test: lint
	$(BIN)/course warm
	$(BIN)/pytest --numprocesses auto --dist worksteal

lint: .venv/.test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

slow: .venv/.test
	$(BIN)/course warm
	$(BIN)/pytest --numprocesses auto --dist worksteal -m slow

bench: .venv/.bench
	$(BIN)/python -m benchmarks

pictures: .venv/.course
	$(BIN)/python docs/pictures.py

.venv/.test .venv/.bench: .venv/.%: .venv/.course
	$(BIN)/python -m pip install --quiet --prefer-binary --editable '.[$*]'
	touch $@
