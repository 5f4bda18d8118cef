# Needs only Python 3.10 or later. Everything is installed into .venv, from the locked versions.
PYTHON ?= python3
BIN := .venv/bin
DEMO := build/demo
ROBOT := build/robot

.PHONY: demo demo-robot bytecode test test-all test-hardware lint lock rtx

demo: .venv/runtime.stamp
	rm -rf $(DEMO) && mkdir -p $(DEMO)
	$(BIN)/python -m dlasplit_spaces.zoo.detector $(DEMO)/detector.onnx
	$(BIN)/python -m dlasplit_spaces.zoo.scenes $(DEMO)/images
	$(BIN)/dlasplit search $(DEMO)/detector.onnx --study $(DEMO)/study \
		--board sim:agx-orin --boards 2 --calib $(DEMO)/images --space yolo --trials 7
	$(BIN)/dlasplit export $(DEMO)/study --out $(DEMO)/bundle

# Three models at their own rates, over the GPU and both DLA cores.
demo-robot: .venv/runtime.stamp
	rm -rf $(ROBOT) && mkdir -p $(ROBOT)
	$(BIN)/python -m dlasplit_spaces.zoo.robot $(ROBOT)
	$(BIN)/dlasplit search $(ROBOT)/robot.yaml --study $(ROBOT)/study --board sim:agx-orin --timing-only
	$(BIN)/dlasplit export $(ROBOT)/study --out $(ROBOT)/bundle

# Many tests wait for other processes, so there are more workers than a small machine has cores.
PYTEST := $(BIN)/pytest --numprocesses 3 --dist worksteal

# The tests start hundreds of processes, and where Python may not write bytecode each would compile.
bytecode: .venv/dev.stamp
	$(BIN)/python -m compileall -q optimizer workers search_spaces tests/support tests/doubles

# The quick tests, which cover the core of every area.
test: bytecode
	$(PYTEST) -m "not hardware and not slow"

# Every test that needs no GPU: the quick ones, and those of clusters, faults, browsers and long searches.
test-all: bytecode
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
	$(LOCK) --group board-typed -c requirements/runtime.txt -o requirements/board-typed.txt

.venv/%.stamp: requirements/%.txt pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --disable-pip-version-check --no-deps -r $< -e .
	touch $@

# A real parser and builder of typed models that needs no GPU. Its licence is NVIDIA's own, and it
# has wheels for few machines, so it is no dependency: without it, its tests skip.
rtx: .venv/dev.stamp
	$(BIN)/pip install --quiet --disable-pip-version-check --no-deps --only-binary :all: -r requirements/rtx.txt

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 10))' \
		|| { echo "dlasplit needs Python 3.10 or later. Name one: make PYTHON=python3.11"; exit 1; }
	$(PYTHON) -m venv .venv
