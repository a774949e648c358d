# Every target sets up what it needs in .venv. Only Python 3.11+, make and a C compiler are assumed.
PYTHON ?= python3
VENV := $(CURDIR)/.venv
# The editable install rebuilds on import, and looks for meson and ninja on the PATH.
export PATH := $(VENV)/bin:$(PATH)
# pip compiles no bytecode, so Python caches it for just the modules that get imported.
unexport PYTHONDONTWRITEBYTECODE
PIP := .venv/bin/python -m pip install --quiet --no-compile
# Idle BLAS threads would spin against the other test processes.
PYTEST := OPENBLAS_NUM_THREADS=1 .venv/bin/pytest -n auto --maxprocesses 4 --dist worksteal
SELECT := -m "not slow"
BASE ?= main

.PHONY: setup tools wheel demo test test-all lint docs bench timings bench-check bench-history sanitize check-installs clean
.PRECIOUS: .venv/.group-%

setup: .venv/.installed

# In turn, even under make -j.
tools: .venv/.group-test
	$(MAKE) .venv/.group-lint

demo: .venv/.installed
	.venv/bin/mixfast demo

# The wheel shares the editable install's build folder, so nothing is compiled twice.
wheel: .venv/.group-build
	rm -rf build/wheel
	.venv/bin/python -m pip wheel --quiet --no-deps --no-build-isolation -Cbuild-dir=build/editable -w build/wheel .

test: .venv/.installed .venv/.group-test wheel
	MIXFAST_WHEEL=$$(echo "$(CURDIR)"/build/wheel/*.whl) $(PYTEST) $(SELECT) $(ARGS)

# Also the sweeps that are marked slow.
test-all: SELECT :=
test-all: test

# Also the sdist and a git URL, both of the last commit. Each is compiled afresh.
check-installs: .venv/.installed .venv/.group-test
	MIXFAST_ALL_INSTALLS=1 .venv/bin/pytest tests/project/test_packaging.py

# Python itself is not instrumented, so the runtime is preloaded, and its leaks at exit are not ours.
sanitize: .venv/.installed .venv/.group-test
	$(PIP) --no-deps --no-build-isolation --upgrade --target build/sanitize/site -Cbuild-dir=build/sanitize/meson \
		-Csetup-args=-Db_sanitize=address,undefined -Csetup-args=-Db_lundef=false -Csetup-args=-Dchecked=true \
		-Csetup-args=-Doptimization=1 -Csetup-args=-Ddebug=true .
	MESONPY_EDITABLE_SKIP="$(CURDIR)/build/editable" PYTHONPATH="$(CURDIR)/build/sanitize/site" PYTHONMALLOC=malloc \
		LD_PRELOAD="$$($(CC) -print-file-name=libasan.so) $$($(CC) -print-file-name=libstdc++.so.6)" \
		ASAN_OPTIONS=detect_leaks=0:allocator_may_return_null=1 UBSAN_OPTIONS=halt_on_error=1:print_stacktrace=1 \
		MIXFAST_SANITIZED=1 $(PYTEST) --capture=sys $(SELECT) $(ARGS)

lint: .venv/.installed .venv/.group-test .venv/.group-lint
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/cython-lint $$(find src examples -name '*.pyx' -o -name '*.pxd')
	.venv/bin/mypy
	.venv/bin/stubtest mixfast._core mixfast.embed --mypy-config-file .ci/stubtest.ini \
		--allowlist .ci/stubtest-allowlist.txt

# Always afresh, since an incremental build would not repeat the warnings of unchanged pages.
docs: .venv/.installed .venv/.group-docs
	rm -rf build/docs build/doctrees docs/reference/generated
	.venv/bin/sphinx-build --quiet --fail-on-warning --doctree-dir build/doctrees docs build/docs
	@echo "The manual is in build/docs/index.html"

bench: .venv/.installed .venv/.group-bench
	.venv/bin/pytest bench --ignore bench/test_history.py $(ARGS)

# ARGS has pytest-benchmark's options for saving and comparing.
bench-history: .venv/.installed .venv/.group-bench
	.venv/bin/pytest bench/test_history.py --benchmark-columns=min,median,rounds --benchmark-sort=name $(ARGS)

# Measures the timings of docs/performance.md and the README, and writes them there.
timings: .venv/.installed .venv/.group-bench
	.venv/bin/pytest bench -m published --publish

bench-check: .venv/.installed .venv/.group-test
	.venv/bin/python bench/check.py --base $(BASE) $(ARGS)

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
	$(PIP) --no-build-isolation -Cbuild-dir=build/editable --editable ".[cli]"
	@touch $@
