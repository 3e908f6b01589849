# Needs Python 3.11 or newer, and make. Name another interpreter with `make test PYTHON=python3.12`.
PYTHON ?= python3
IMAGEJ ?= /usr/share/java/ij.jar
BIN := .venv/bin
PAGE := src/napari_iastaple/crowdsourcing/page
# What the page uses that browsers have and Deno lacks.
BROWSER_NAMES := devicePixelRatio, document, Image, requestAnimationFrame, ResizeObserver
export DENO_NO_UPDATE_CHECK := 1
# With Xvfb no window opens on your screen. pytest starts its own.
SCREEN = $(if $(shell command -v xvfb-run),QT_QPA_PLATFORM=xcb xvfb-run -a -s "-screen 0 1600x1000x24")

WARM_UP := $(BIN)/python -c "from napari_iastaple.fusion.engine import warm_up; warm_up(['iastaple-plus'])"

.PHONY: help demo docs test lint lint-page pytest test-imagej test-install test-label-studio test-lowest
# Two installs must not run at once. Only `test` runs targets together, after it has installed.
ifndef TOGETHER
.NOTPARALLEL:
endif

help:  ## List these targets
	@sed -n 's/^\([a-z-]*\):.*## \(.*\)/make \1|\2/p' Makefile | awk -F'|' '{printf "%-24s%s\n", $$1, $$2}'

demo: .venv/has-all  ## Install into .venv and run the sample; with no display, write a picture
	@if [ -n "$$DISPLAY$$WAYLAND_DISPLAY" ]; then sh scripts/system-packages.sh || true; fi
	$(BIN)/iastaple demo

test: .venv/has-test system-packages  ## Install into .venv and run every check
	@$(MAKE) --no-print-directory --jobs=2 TOGETHER=1 pytest lint

lint: .venv/has-test docs lint-page  ## Only the linters, mypy, the import rules, the manifest and the manual
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/npe2 validate src/napari_iastaple/napari.yaml

# The scripts share one scope, so they are linted as one.
lint-page: .venv/has-test
	$(BIN)/deno fmt --check $(PAGE)/*.js $(PAGE)/*.css
	{ cat $(PAGE)/*.js; echo "declare const $(BROWSER_NAMES);"; } | $(BIN)/deno lint -

docs: .venv/has-test  ## Build the manual into build/site, and check its links
	$(BIN)/mkdocs build

# Where no bytecode may be written, every process would compile the tests and pytest's plugins anew.
# The kernels are compiled first, or each process would compile the same ones.
pytest: .venv/has-test system-packages  ## Only the tests; pass options as ARGS="-k export"
	@$(WARM_UP)
	PYTHONDONTWRITEBYTECODE= OPENBLAS_NUM_THREADS=1 \
		$(BIN)/pytest --numprocesses auto --dist worksteal $(ARGS)

test-install: .venv/has-all system-packages  ## Install from a wheel and from git, outside the checkout
	$(SCREEN) $(BIN)/python scripts/check_install.py

test-imagej: .venv/has-test  ## Open the exports in a real ImageJ, and read what it saves
	@sh scripts/system-packages.sh --for-imagej
	IASTAPLE_IMAGEJ="$(IMAGEJ)" $(BIN)/pytest tests/platforms/test_real_imagej.py

test-label-studio: .venv/has-test .venv-label-studio/ready  ## A round trip with a real Label Studio
	IASTAPLE_LABEL_STUDIO="$(CURDIR)/.venv-label-studio/bin/label-studio" \
		$(BIN)/pytest tests/platforms/test_label_studio_server.py

test-lowest: .venv-lowest/ready system-packages  ## The tests, on the lowest versions that are allowed
	.venv-lowest/bin/pytest $(ARGS)

# A target of its own, because SCREEN is worked out before the first line of a recipe runs.
.PHONY: system-packages
system-packages:
	@sh scripts/system-packages.sh --for-tests

.venv/bin/pip .venv-label-studio/bin/pip .venv-lowest/bin/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11))' || \
		{ echo "Python 3.11 or newer is needed. Name it like this: make PYTHON=python3.12"; exit 1; }
	@$(PYTHON) -c 'import ensurepip' 2>/dev/null || sh scripts/system-packages.sh --for-venv
	$(PYTHON) -m venv $(@:/bin/pip=)

.venv/has-all: pyproject.toml | .venv/bin/pip
	$(BIN)/python -m pip install --disable-pip-version-check --editable ".[all]"
	@$(BIN)/python -m compileall -q src
	@echo "Compiling for this computer"
	@$(WARM_UP)
	@touch $@

.venv/has-test: pyproject.toml | .venv/bin/pip
	$(BIN)/python -m pip install --disable-pip-version-check --editable ".[all,test]"
	@$(BIN)/python -m compileall -q src
	@touch .venv/has-all $@

.venv-lowest/ready: pyproject.toml scripts/lowest_versions.py | .venv-lowest/bin/pip
	.venv-lowest/bin/python scripts/lowest_versions.py > .venv-lowest/lowest.txt
	.venv-lowest/bin/python -m pip install --disable-pip-version-check \
		--constraint .venv-lowest/lowest.txt --editable ".[all,test]"
	@touch $@

.venv-label-studio/ready: | .venv-label-studio/bin/pip
	.venv-label-studio/bin/python -m pip install --disable-pip-version-check label-studio
	@touch $@
