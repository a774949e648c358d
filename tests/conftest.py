"""Settings and fixtures that tests of several subjects share."""

import os
import re
import signal
import subprocess
import sys

import pytest
from hypothesis import settings

import mixfast as mf
from mixfast._cli import main
from mixfast._core import isa as _isa
from mixfast._dependence.copulas.scores import scores_for
from mixfast._learning.engines import adaptive
from mixfast._learning.engines.indexes import multipole, review
from mixfast._learning.engines.indexes.box import BoxBasis
from mixfast._numerics.matern import matern_table
from mixfast._theory.sharp import bound

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")
# A shell's background job ignores Ctrl-C, and the tests of it would never end.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.hookimpl(tryfirst=True)  # Before -m selects by the marks.
def pytest_collection_modifyitems(items):
    for item in items:
        for mark in item.iter_markers("slow_cases"):
            if re.search(mark.args[0], item.callspec.id):
                item.add_marker("slow")
    # The longest tests go first, so that no process is left waiting for one at the end.
    items.sort(key=lambda item: item.path.name != "test_packaging.py")


@pytest.fixture(params=_isa.available())
def isa(request):
    """Run the test once on each instruction set that this processor has."""
    before = _isa.active()
    _isa.select(request.param)
    yield request.param
    _isa.select(before)
    # Tables made on another instruction set would not have the bits of a new process's.
    scores_for.cache_clear()
    matern_table.cache_clear()


@pytest.fixture
def early_tree(monkeypatch):
    """A tree from the first review on, so that the textbook loop can keep up."""
    monkeypatch.setattr(adaptive, "FIRST_REVIEW", 1.0)
    monkeypatch.setattr(review, "SET_UP_SHARE", 1e9)
    monkeypatch.setattr(review, "INDEXES", [multipole.Multipole])
    monkeypatch.setattr(review.Reviewer, "tabulate", lambda *_: False)
    monkeypatch.setattr(multipole, "_WORK", dict.fromkeys([1, 2, 3], (10, 10)))


@pytest.fixture
def early_box(early_tree, monkeypatch):
    monkeypatch.setattr(review, "INDEXES", [BoxBasis])
    monkeypatch.setattr(BoxBasis, "step_cost", 1.0)


@pytest.fixture
def few_exact_steps(monkeypatch):
    """A looser but quicker `certify` on copula chains, for tests where the bound is incidental."""
    monkeypatch.setattr(bound, "EXACT_WORK", bound.EXACT_WORK / 16)


@pytest.fixture
def short_bootstrap(monkeypatch):
    """For tests of how `mixfast mixing --data` reads a file, where the interval does not matter."""
    defaults = mf.mixing.estimate.__kwdefaults__
    monkeypatch.setitem(defaults, "n_boot", 40)
    monkeypatch.setitem(defaults, "families", [mf.copulas.Gaussian])


@pytest.fixture
def run_python(tmp_path):
    """Run code in a new interpreter, in `tmp_path`, and return what it printed."""

    def run(code, **environment):
        done = subprocess.run(
            [sys.executable, "-c", code],
            cwd=tmp_path,
            env=os.environ | environment,
            capture_output=True,
            text=True,
            timeout=120,
        )
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    return run


@pytest.fixture
def command(capsys, tmp_path, monkeypatch):
    """Run the command in an empty folder. Returns its status, output and error output."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))

    def run(line):
        try:
            status = main(line.split() if isinstance(line, str) else line)
        except SystemExit as stop:
            status = stop.code
        return status, *capsys.readouterr()

    return run


@pytest.fixture
def figures(monkeypatch):
    """The figures that have been saved, so that a test can check the data on their axes."""
    from matplotlib.figure import Figure

    saved, save = [], Figure.savefig

    def recording(figure, *arguments, **options):
        saved.append(figure)
        return save(figure, *arguments, **options)

    monkeypatch.setattr(Figure, "savefig", recording)
    return saved


@pytest.fixture(autouse=True)
def time_to_save(monkeypatch):
    """On a busy machine too, an interrupted simulation saves all its runs."""
    monkeypatch.setattr("mixfast._simulation.run.GRACE_SECONDS", 600)
