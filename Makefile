PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: demo test test-thorough test-oldest lint

demo: $(VENV)/installed
	$(BIN)/jaxrj demo

test: $(VENV)/installed-test
	$(BIN)/pytest -q -n auto --maxprocesses 4 --dist loadfile

# The slow tests that `test` leaves out. Run them after changing a sampler or a file's layout.
test-thorough: $(VENV)/installed-test
	$(BIN)/pytest -q -n auto --maxprocesses 4 --dist loadfile -m thorough

# The tests again, with each dependency at the lowest version that pyproject.toml allows.
test-oldest:
	$(PYTHON) -m venv --clear $(VENV)-oldest
	sed -nE 's/^    "([a-z0-9-]+).*>=(.+)",$$/\1==\2/p' pyproject.toml > $(VENV)-oldest/constraints.txt
	PIP_CONSTRAINT=$(VENV)-oldest/constraints.txt $(MAKE) test VENV=$(VENV)-oldest

lint: $(VENV)/installed-test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -q -e .
	touch $@

$(VENV)/installed-test: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -q --no-compile -e '.[test]'
	touch $@ $(VENV)/installed
