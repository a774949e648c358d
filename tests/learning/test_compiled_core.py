"""The choice of instruction set, and the order of the compiled folders."""

import re
from pathlib import Path

import pytest

from mixfast._core import isa as _isa


def test_each_instruction_set_runs_its_own_copy(isa):
    assert _isa.lanes() == {"baseline": 2, "neon": 2, "avx2": 4, "avx512": 8}[isa]


def test_the_widest_instruction_set_is_the_default(run_python):
    printed = run_python(
        "from mixfast._core import isa as _isa; print(_isa.active())", MIXFAST_ISA=""
    )
    assert printed == _isa.available()[-1]


def test_the_environment_selects_an_instruction_set(run_python):
    narrowest = _isa.available()[0]
    printed = run_python(
        "from mixfast._core import isa as _isa; print(_isa.active())", MIXFAST_ISA=narrowest
    )
    assert printed == narrowest


def test_an_unknown_instruction_set_is_refused():
    with pytest.raises(ValueError, match="cannot run the instruction set 'mmx'"):
        _isa.select("mmx")


def test_compiled_folders_import_only_lower_ones():
    core = Path(__file__).parents[2] / "src/mixfast/_core"
    shared = {path.stem for path in core.glob("*.p*")} - {"handles"}
    lower = {
        "handles": {"learning", "sampling"},
        "rls": {"learning"},
        "theory": {"learning"},
        "forecasting": {"rls", "learning"},
    }
    paths = list(core.rglob("*.p[xy][dx]"))
    assert paths
    for path in paths:
        own = Path(path.relative_to(core).parts[0]).stem
        used = set(re.findall(r"^ *from mixfast\._core\.(\w+)", path.read_text(), re.M))
        assert used <= shared | {own} | lower.get(own, set()), path
