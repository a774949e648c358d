"""Times mixfast and its baselines in alternation, and prints a table of ratios and their targets.

A shared machine's speed drifts by the second, so all the callables run within each
pytest-benchmark round, and each is judged by its fastest round. A missed target is only reported.

The benchmarks marked `published` give the timings in the manual. `make timings` runs them with
--publish, which writes their rows into the pages.
"""

import os
import time

import pytest
import timing_tables

# Peers get one thread, like mixfast. These are read when their libraries load.
for variable in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "NUMBA_NUM_THREADS"):
    os.environ[variable] = "1"
os.environ["XLA_FLAGS"] = "--xla_cpu_multi_thread_eigen=false intra_op_parallelism_threads=1"

RATIOS, TIMINGS = [], []


def pytest_addoption(parser):
    parser.addoption("--publish", action="store_true", help="write the timings into the manual")


def pytest_benchmark_update_machine_info(machine_info):
    """Leave out the clock's speed, which varies, so that saved runs count as one machine's."""
    machine_info["cpu"] = {k: v for k, v in machine_info["cpu"].items() if not k.startswith("hz_")}


@pytest.fixture
def race(benchmark):
    """race(name=callable, ...) returns each callable's fastest time, in seconds."""

    def run(rounds=5, **rivals):
        best = dict.fromkeys(rivals, float("inf"))

        def one_round():
            for name, rival in rivals.items():
                start = time.perf_counter()
                rival()
                best[name] = min(best[name], time.perf_counter() - start)

        benchmark.pedantic(one_round, rounds=rounds)
        benchmark.extra_info.update(best)
        return best

    return run


@pytest.fixture
def report():
    """report(work, value, at_least= or at_most=, detail=) adds a row to the closing table."""

    def add(work, value, *, at_least=None, at_most=None, unit="x", detail=""):
        target = status = ""
        if at_least is not None:
            target, status = f">= {at_least:g}{unit}", "met" if value >= at_least else "MISSED"
        if at_most is not None:
            target, status = f"<= {at_most:g}{unit}", "met" if value <= at_most else "MISSED"
        shown = f"{value:,.0f}" if value >= 100 else f"{value:.3g}"
        RATIOS.append((work, shown + unit, target, status, detail))

    return add


@pytest.fixture
def publish():
    """publish(...) takes the fields of a `Timing`, and adds it to a table of the manual."""
    return lambda *fields, **named: TIMINGS.append(timing_tables.Timing(*fields, **named))


def pytest_terminal_summary(terminalreporter, exitstatus, config):
    from mixfast._core import isa

    if not RATIOS and not config.option.publish:
        return
    terminalreporter.section(f"ratios within this run ({isa.active()})")
    rows = [("work", "measured", "target", "", ""), *RATIOS]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        terminalreporter.write_line("  ".join(map(str.ljust, row, widths)).rstrip())
    if config.option.publish and exitstatus == pytest.ExitCode.OK:
        terminalreporter.section("written into the manual")
        terminalreporter.write_line(timing_tables.write(TIMINGS, isa.active()))
