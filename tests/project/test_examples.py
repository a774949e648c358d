"""The example scripts and the manual's code run and draw their results, and its links resolve."""

import re
import runpy
import shlex
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
from drawn import assert_drawn, mean_square
from matplotlib import pyplot

import mixfast as mf

ROOT = Path(__file__).parents[2]
MANUAL = sorted(ROOT.glob("docs/**/*.md"))


@pytest.fixture(autouse=True)
def no_windows():
    pyplot.switch_backend("agg")
    yield
    pyplot.close("all")


def test_el_nino(capsys):
    runpy.run_path(str(ROOT / "examples" / "el_nino.py"))
    assert re.findall(r"0\.\d+", capsys.readouterr().out) == ["0.05228", "0.24809"]


def test_progressive_validation(capsys):
    runpy.run_path(str(ROOT / "examples" / "progressive.py"))
    *_, error, baseline = re.findall(r"\d+\.\d", capsys.readouterr().out)
    assert float(error) < float(baseline)


def test_the_script_on_the_claims_of_the_paper_runs(capsys, monkeypatch):
    monkeypatch.setattr(sys, "argv", ["", "200", "2"])
    runpy.run_path(str(ROOT / "examples" / "paper_claims.py"))
    assert [part[:2] for part in capsys.readouterr().out.split("\n\n")] == ["1.", "2.", "3.", "4."]


def test_the_study_of_the_paper_prints_slopes_and_draws_every_case(capsys, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", ["", "30"])
    # Rendering 16 panels would take longer than all the rest.
    monkeypatch.setattr(pyplot.Figure, "savefig", lambda *_: None)
    names = runpy.run_path(str(ROOT / "examples" / "paper_study.py"))
    last = mf.load("paper_study.npz")[1, 1, mf.copulas.Frank(20)]
    row = capsys.readouterr().out.splitlines()[17].split()
    assert row[:3] + row[-1:] == ["1.00", "1.00", "-0.50", f"{last.rate('error_k').slope:.2f}"]
    assert len(names["figure"].axes) == 16 and len(last.error_k) == 32
    assert_drawn(names["figure"].axes[-1], "Frank(20", last.t, mean_square(last.error_k))


@pytest.mark.slow
def test_the_claims_of_the_paper(capsys, monkeypatch):
    monkeypatch.setattr(sys, "argv", ["", "30000", "48"])
    runpy.run_path(str(ROOT / "examples" / "paper_claims.py"))
    sections = [part.splitlines()[2:] for part in capsys.readouterr().out.split("\n\n")]
    rates, _, growth, limit = ([line.split()[-3:] for line in rows] for rows in sections)
    assert all(abs(float(theta) - float(decay)) < 0.2 for theta, decay in rates)
    assert 3 < float(growth[-1][1]) < float(growth[-1][2])
    assert all(float(a) < float(b) < float(c) for a, b, c in limit)


def simulated_curves(script, names):
    """The start of the label, t and values of each curve that a script should have drawn."""
    if script == "regularisation_path":
        yield "simulated", names["n"] + 1, mean_square(names["result"].error_total)
        yield "expected", names["n"] + 1, names["expected"].mse_total
    # These two scripts overwrite their results in a loop, so only the last is left to compare.
    elif script == "large_steps":
        yield "spline 2, $B_1$", names["SIZES"], names["means"]
    elif script == "noise_laws":
        yield "AR(0.8)", names["t"], names["scaled"].mean(axis=0)
    elif script == "matern_plane":
        yield "2 runs", names["result"].t, mean_square(names["result"].error_k)
    elif script == "quantile_regression":
        for tau, result in names["results"].items():
            yield f"tau = {tau}", names["x"], result.observed[0, -1]
    elif script == "richardson_romberg":
        yield "extrapolated", names["t"], mean_square(2 * names["small"] - names["large"])
    elif script == "temporal_differences":
        yield "t = 1,000,000", names["x"], names["results"][0.5].observed[0, -1]
    elif script == "interval_coverage":
        for label, shares in names["coverage"].items():
            yield label, names["TIMES"], shares
    elif script == "chain_bias":
        for label, result in names["results"].items():
            yield label, result.t, mean_square(result.error_total) - 0.1
    else:
        for label, result in names["results"].items():
            yield f"{label} (", result.t, mean_square(result.error_total)


@pytest.mark.parametrize("script", sorted(ROOT.glob("examples/gallery/*.py")), ids=lambda p: p.stem)
@pytest.mark.slow_cases("vine|noise_laws|polynomial|dynamics|large")
def test_a_script_of_the_gallery_draws_its_results(script, figures, monkeypatch, tmp_path):
    """The tests of `simulate` compare small versions of these results with exact values."""
    if script.stem == "vine":
        pytest.importorskip("pyvinecopulib")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", ["", "2", "3e4"])
    expected = list(simulated_curves(script.stem, runpy.run_path(str(script))))
    assert expected
    ((axes, *_),) = (figure.axes for figure in figures)
    for label, t, values in expected:
        assert_drawn(axes, label, t, values)
    assert Path(f"{script.stem}.png").exists()
    assert (ROOT / f"docs/figures/{script.stem}.png").exists()


def run_page(page, command):
    """Run the `python` blocks, and the mixfast commands in `sh` blocks. Returns the variables.

    A page marks code that cannot run here as `py` or `text`. The make and pip lines are left to
    the test run itself, and to test_packaging.py.
    """
    shutil.copytree(ROOT / "examples", "examples")
    names = {}
    for language, code in re.findall(r"```(python|sh)\n(.*?)```", page.read_text(), re.DOTALL):
        if language == "python":
            exec(compile(code, page.name, "exec"), names)
        for line in code.replace("\\\n", "").splitlines():
            if language == "sh" and line.startswith("mixfast "):
                status, _, err = command(shlex.split(line, comments=True)[1:])
                assert status == 0, err
    return names


@pytest.mark.parametrize("page", MANUAL, ids=lambda page: str(page.relative_to(ROOT / "docs")))
def test_the_code_in_a_page_runs(page, command):
    run_page(page, command)


def test_the_readme_runs_and_draws_its_simulation(command, figures):
    names = run_page(ROOT / "README.md", command)
    t, simulated = names["result"].t, mean_square(names["result"].error_k)
    ((axes,),) = (figure.axes for figure in figures)
    assert_drawn(axes, "32 runs", t, simulated)
    assert_drawn(axes, "expected", t, names["expected"].mse_k)
    np.testing.assert_allclose(simulated, names["expected"].mse_k, rtol=0.5)


def prose(page):
    return re.sub(r"^```.*?^```", "", page.read_text(), flags=re.DOTALL | re.MULTILINE)


def anchors(page):
    """Those that a git host makes from the headings."""
    headings = re.findall(r"^#+ (.+)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def broken_links(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose(page)):
        target = page.parent / path if path else page
        if not target.is_file() or (anchor and anchor not in anchors(target)):
            yield path, anchor


def test_relative_links_and_their_anchors_exist():
    pages = [*ROOT.glob("*.md"), *MANUAL]
    assert [(page.name, *link) for page in pages for link in broken_links(page)] == []


def test_the_check_of_links_finds_each_kind_of_fault(tmp_path):
    (tmp_path / "b.md").write_text("# The paper's `β`\n```sh\n# Comment\n```\n")
    page = tmp_path / "a.md"
    page.write_text("[1](b.md#the-papers-β) [2](b.md#comment) [3](#top) ![4](c.png)")
    assert list(broken_links(page)) == [("b.md", "comment"), ("", "top"), ("c.png", "")]


def test_the_api_reference_has_every_public_module():
    """Sphinx makes a page for each name in the modules that are listed."""
    files = [*ROOT.glob("mixfast/[!_]*.py"), *ROOT.glob("mixfast/[!_]*.pyi")]
    listed = re.findall(r"^   (mixfast\S*)", (ROOT / "docs/reference/api.rst").read_text(), re.M)
    assert set(listed) == {"mixfast", *(f"mixfast.{file.stem}" for file in files)}


def test_importing_loads_no_heavy_module(run_python):
    heavy = "{'scipy.stats', 'scipy.special', 'scipy.linalg', 'matplotlib', 'tqdm', 'duckdb'}"
    code = f"import sys; from mixfast import *; print({heavy} & set(sys.modules))"
    assert run_python(code) == "set()"


def test_any_public_name_can_be_the_first_one_used(run_python):
    # A fork for each name is as fresh as a new interpreter, and saves importing NumPy again.
    code = """
import os, numpy, mixfast as mf
for name in mf.__all__:
    if os.fork() == 0:
        print(name in dir(mf), type(getattr(mf, name)), hasattr(mf, "typo"), flush=True)
        os._exit(0)
    assert os.wait()[1] == 0
"""
    expected = [f"True {type(getattr(mf, name))} False" for name in mf.__all__]
    assert run_python(code).splitlines() == expected
