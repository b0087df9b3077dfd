# Each target sets up .venv first, from the pinned versions in constraints.txt.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
IN_PARALLEL := -q -n 2 --dist loadfile --no-loadscope-reorder

.PHONY: demo test lint offline floors

demo: $(VENV)/.installed
	$(BIN)/rulevec solve arc1/eval:27f8ce4f

test: $(VENV)/.installed-dev
	OMP_NUM_THREADS=1 $(BIN)/pytest $(IN_PARALLEL) --durations 5

lint: $(VENV)/.installed-dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

# Wheels and a model that install without the internet. MODEL=varc takes VARC's weights.
offline: $(VENV)/.installed
	rm -rf dist/offline
	$(BIN)/python scripts/offline.py $(if $(MODEL),--model "$(MODEL)")

# The tests, with the oldest version of each dependency that pyproject.toml admits.
floors:
	$(PYTHON) -m venv .venv-floors
	sed -nE 's/.*"([a-z-]+)>=([0-9.]+).*/\1==\2/p' pyproject.toml > .venv-floors/floors.txt
	.venv-floors/bin/pip install --quiet --constraint .venv-floors/floors.txt --editable '.[dev]'
	OMP_NUM_THREADS=1 .venv-floors/bin/pytest $(IN_PARALLEL)

$(VENV)/.installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --constraint constraints.txt --editable .
	touch $@

$(VENV)/.installed-dev: $(VENV)/.installed
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@
