# Each target sets up .venv first, from the pinned versions in constraints.txt.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/$(if $(filter Windows_NT,$(OS)),Scripts,bin)
IN_PARALLEL := -q -n 2 --dist loadfile --no-loadscope-reorder

.PHONY: demo test lint pins offline floors

demo: $(VENV)/.installed
	$(BIN)/rulevec solve arc1/eval:27f8ce4f

test: $(VENV)/.installed-dev
	OMP_NUM_THREADS=1 $(BIN)/pytest $(IN_PARALLEL) --durations 5

lint: $(VENV)/.installed-dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

# The pins have wheels beside the published torch on every system and Python that the README names.
# A torch that is already here, or that pip finds on disk, may have other requirements.
SYSTEMS := x86_64-manylinux_2_28 aarch64-manylinux_2_28 aarch64-apple-darwin x86_64-pc-windows-msvc
pins: $(VENV)/.installed-dev
	for system in $(SYSTEMS); do for python in 3.11 3.14; do \
		MACOSX_DEPLOYMENT_TARGET=14.0 $(BIN)/uv pip compile --quiet pyproject.toml --extra dev \
			--constraint constraints.txt --only-binary :all: --no-python-downloads \
			--python-platform $$system --python-version $$python >/dev/null || exit 1; \
	done; done

# Wheels and a model that install without the internet. MODEL=varc takes VARC's weights.
offline: $(VENV)/.installed
	rm -rf dist/offline
	$(BIN)/python scripts/offline.py $(if $(MODEL),--model "$(MODEL)")

# The tests, with the oldest version of each dependency that pyproject.toml admits.
floors:
	$(PYTHON) -m venv .venv-floors
	sed -nE 's/.*"([a-z-]+)>=([0-9.]+).*/\1==\2/p' pyproject.toml > .venv-floors/floors.txt
	.venv-floors/$(notdir $(BIN))/pip install --quiet --constraint .venv-floors/floors.txt --editable '.[dev]'
	OMP_NUM_THREADS=1 .venv-floors/$(notdir $(BIN))/pytest $(IN_PARALLEL)

$(VENV)/.installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --constraint constraints.txt --editable .
	touch $@

$(VENV)/.installed-dev: $(VENV)/.installed
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@
