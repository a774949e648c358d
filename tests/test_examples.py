import re
import runpy
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [
    page
    for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]
    if "```python" in page.read_text()
]


def test_el_nino(capsys):
    runpy.run_path(str(ROOT / "examples" / "el_nino.py"))
    assert re.findall(r"0\.\d+", capsys.readouterr().out) == ["0.05228", "0.24809"]


def test_progressive_validation(capsys):
    runpy.run_path(str(ROOT / "examples" / "progressive.py"))
    *_, error, baseline = re.findall(r"\d+\.\d", capsys.readouterr().out)
    assert float(error) < float(baseline)


def test_the_claims_of_the_paper(capsys, monkeypatch):
    monkeypatch.setattr(sys, "argv", ["", "30000", "48"])
    runpy.run_path(str(ROOT / "examples" / "paper_claims.py"))
    sections = [part.splitlines()[2:] for part in capsys.readouterr().out.split("\n\n")]
    rates, _, growth, limit = ([line.split()[-3:] for line in rows] for rows in sections)
    assert all(abs(float(theta) - float(decay)) < 0.2 for theta, decay in rates)
    assert 3 < float(growth[-1][1]) < float(growth[-1][2])
    assert all(float(a) < float(b) < float(c) for a, b, c in limit)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_code_in_the_docs_runs(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    blocks = re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL)
    assert blocks
    exec(compile("\n".join(blocks), page.name, "exec"), {})


def test_importing_loads_no_heavy_module(run_python):
    heavy = "{'scipy.stats', 'scipy.special', 'scipy.linalg', 'matplotlib', 'tqdm', 'duckdb'}"
    assert run_python(f"import sys, mixfast; print({heavy} & set(sys.modules))") == "set()"
