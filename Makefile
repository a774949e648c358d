# Every target sets up what it needs in .venv. Only Python 3.11+, make and a C compiler are assumed.
PYTHON ?= python3
VENV := $(CURDIR)/.venv
# The editable install rebuilds on import, and looks for meson, ninja and cython on the PATH.
export PATH := $(VENV)/bin:$(PATH)
PIP := .venv/bin/python -m pip install --quiet

.PHONY: setup demo test lint bench clean
.PRECIOUS: .venv/.group-%

setup: .venv/.installed

demo: .venv/.installed
	.venv/bin/mixfast demo

test: .venv/.installed .venv/.group-test
	.venv/bin/pytest

lint: .venv/.installed .venv/.group-lint
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/cython-lint src/mixfast/*.pyx src/mixfast/*.pxd
	.venv/bin/mypy

bench: .venv/.installed .venv/.group-bench
	.venv/bin/pytest bench $(ARGS)

clean:
	rm -rf .venv build

.venv/.created:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "mixfast needs Python 3.11 or later: make PYTHON=/path/to/python3.11")'
	$(PYTHON) -m venv .venv
	$(PIP) "pip>=25.1"
	@touch $@

.venv/.group-%: pyproject.toml .venv/.created
	$(PIP) --group $*
	@touch $@

.venv/.installed: .venv/.group-build
	$(PIP) --no-build-isolation --editable ".[cli]"
	@touch $@
