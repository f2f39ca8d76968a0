# The tests need onnxruntime, which has no build for Python 3.15 yet.
PYTHON ?= $(shell command -v python$$(cat .python-version) || echo python3)
BIN := .venv/bin

.PHONY: demo test docs benchmark gpu gpu-wheels

demo: .venv/installed
	$(BIN)/ondelet demo

test: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	OMP_WAIT_POLICY=passive $(BIN)/pytest -q -n 2 --dist loadfile
	$(BIN)/mkdocs build

docs: .venv/installed-dev
	$(BIN)/mkdocs build

benchmark: .venv/installed-dev
	$(BIN)/python benchmarks/scattering.py

# Runs on the machine's own Python, as a GPU image may have no network to make a .venv with.
GPU_PYTHON ?= $(firstword $(wildcard $(BIN)/python) python3)
gpu:
	$(GPU_PYTHON) benchmarks/gpu/run.py $(if $(WHEELS),--wheels $(WHEELS)) $(if $(DATA),--data $(DATA)) \
		$(if $(RESULTS),--out $(RESULTS)) $(if $(SECTIONS),--sections $(SECTIONS)) $(if $(DEVICE),--device $(DEVICE))

# What a GPU image with PyTorch, SciPy, scikit-learn, llvmlite, ONNX and pytest may still lack.
gpu-wheels:
	$(PYTHON) -m pip download --dest gpu-wheels --no-deps --only-binary :all: --python-version 3.12 \
		--platform manylinux_2_28_x86_64 \
		platformdirs PyWavelets kymatio==0.3.0 appdirs ptwt more-itertools torchwavelets

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --editable .
	touch $@

.venv/installed-dev: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable '.[dev]'
	touch $@ .venv/installed
