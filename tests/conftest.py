import os
import subprocess
import sys

import pytest
from hypothesis import settings

from mixfast import _isa

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(params=_isa.available())
def isa(request):
    """Run the test once on each instruction set that this processor has."""
    before = _isa.active()
    _isa.select(request.param)
    yield request.param
    _isa.select(before)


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
