PYTHON ?= python3
BIN := .venv/bin
SOURCE := core pipelines models serving evaluation jobs

.PHONY: install demo test lint images

install: .venv/.installed

.venv/.installed: pyproject.toml setup.py constraints.txt
	@echo "Installing into .venv (a few minutes the first time)"
	@$(PYTHON) -m venv .venv
	@$(BIN)/pip install -qq -c constraints.txt -e '.[dev]'
	@touch $@

demo: install
	@$(BIN)/shortlist run --out out/demo

# Builds and runs the two CPU images. BUILD holds options for `buildah build`.
images: install
	$(BIN)/python -m docker.try_images $(BUILD)

# mypy needs a folder named like the package, so it sees the checkout through a link.
lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	@mkdir -p .venv/typed && ln -sfn "$(CURDIR)" .venv/typed/shortlist
	cd .venv/typed && ../bin/mypy --config-file shortlist/pyproject.toml $(addprefix shortlist/,$(SOURCE))

# Two processes, each with one thread of the numerical libraries.
test: lint
	OMP_NUM_THREADS=1 $(BIN)/pytest -q -n 2 --dist loadfile
