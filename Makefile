# Needs only Python 3.10 or later. Everything is installed into .venv, from the locked versions.
PYTHON ?= python3
BIN := .venv/bin
DEMO := build/demo

.PHONY: demo test test-all test-hardware lint lock

demo: .venv/runtime.stamp
	rm -rf $(DEMO) && mkdir -p $(DEMO)
	$(BIN)/python -m dlasplit_spaces.zoo.detector $(DEMO)/detector.onnx
	$(BIN)/python -m dlasplit_spaces.zoo.scenes $(DEMO)/images
	$(BIN)/dlasplit search $(DEMO)/detector.onnx --study $(DEMO)/study \
		--board sim:agx-orin --boards 2 --calib $(DEMO)/images --space yolo --trials 7
	$(BIN)/dlasplit export $(DEMO)/study --out $(DEMO)/bundle

PYTEST := $(BIN)/pytest --numprocesses 2 --dist worksteal

# The quick tests, which cover the core of every area.
test: .venv/dev.stamp
	$(PYTEST) -m "not hardware and not slow"

# Every test that needs no GPU: the quick ones, and those of clusters, faults, browsers and long searches.
test-all: .venv/dev.stamp
	$(PYTEST) -m "not hardware"

# Builds real engines. Needs TensorRT and a GPU, and uses the DLA where there is one.
test-hardware: .venv/dev.stamp
	$(BIN)/pytest -m hardware -s

lint: .venv/dev.stamp
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

LOCK := $(BIN)/uv pip compile --quiet --universal --python-version 3.10 --no-header --no-annotate
lock: .venv/dev.stamp
	$(LOCK) pyproject.toml -o requirements/runtime.txt
	$(LOCK) pyproject.toml --group dev -c requirements/runtime.txt -o requirements/dev.txt
	$(LOCK) --group board -c requirements/runtime.txt -o requirements/board.txt

.venv/%.stamp: requirements/%.txt pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --disable-pip-version-check --no-deps -r $< -e .
	touch $@

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 10))' \
		|| { echo "dlasplit needs Python 3.10 or later. Name one: make PYTHON=python3.11"; exit 1; }
	$(PYTHON) -m venv .venv
