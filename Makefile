BIN := .venv/bin
SOURCE := core pipelines models serving evaluation jobs
VERSION := $(shell cat .python-version)
# Tried in turn. `make PYTHON=/path/to/python` names another.
PYTHON ?= python$(VERSION) python3 \
	$$(pyenv root 2>/dev/null)/versions/$(VERSION)*/bin/python $$(uv python find --system $(VERSION) 2>/dev/null)

.PHONY: install demo test lint images

install: .venv/.installed

# uv goes into the environment first, because it installs the rest in seconds where pip takes minutes.
.venv/.installed: .python-version pyproject.toml setup.py constraints.txt
	@for python in $(PYTHON); do \
		case "$$("$$python" --version 2>/dev/null)" in "Python $(VERSION)."*) \
			echo "Making .venv with $$python"; exec "$$python" -m venv --clear .venv;; \
		esac; \
	done; \
	echo "Shortlist needs Python $(VERSION), the latest that TensorFlow and Beam support, and none was found." >&2; \
	echo "Get it with 'uv python install $(VERSION)' or 'pyenv install $(VERSION)', or from python.org." >&2; \
	exit 2
	@echo "Installing the libraries"
	@$(BIN)/pip install -q uv==0.14.0
	@$(BIN)/uv pip install --python $(BIN)/python --system-certs --compile-bytecode -c constraints.txt -e '.[dev]'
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
