"""fit, predict and mixing on users' files."""

import json
import os
import sys
from pathlib import Path

import duckdb
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from oracle import assert_close, textbook
from published import band_of, lines_of

import mixfast as mf
from mixfast._tables import table
from mixfast.kernels import RBF

DATA = Path(__file__).parents[2] / "examples/data"
CLEAN = "".join((DATA / "co2_weekly.csv").read_text().splitlines(keepends=True)[:121])
HEADER, BODY = CLEAN.split("\n", 1)
FIT = "fit data.csv --target value --lags 2 --json"


def write(columns, name="data.csv"):
    rows = zip(*columns.values(), strict=True)
    lines = [",".join(columns), *(",".join(map(repr, map(float, row))) for row in rows)]
    Path(name).write_text("\n".join(lines).replace("nan", "") + "\n")


def read(name):
    return np.genfromtxt(name, delimiter=",", skip_header=1).T


def report(command, line):
    status, out, err = command(line)
    assert (status, err) == (0, "")
    return json.loads(out)


def noisy_sine(n=3000):
    rng = np.random.default_rng(0)
    x = rng.random(n)
    return {"x": x, "y": 50 + 10 * np.sin(6 * x) + rng.normal(size=n), "w": rng.integers(0, 3, n)}


@pytest.mark.parametrize("features", ["x", "x w"])
def test_fit_draws_the_band_that_predict_writes(command, figures, features):
    write(data := noisy_sine())
    line = f"fit data.csv --target y --features {features} --lam 0.01 --intervals --level 0.9"
    band = report(command, f"{line} --save m.npz --plot --json")["band"]
    assert command("predict m.npz data.csv --intervals --level 0.9 -o out.csv")[0] == 0
    rows, _, predictions, low, high = read("out.csv")
    assert (low < predictions).all() and (predictions < high).all()
    assert 0.5 < band["median_width"] / np.median(high - low) < 2 and band["median_width"] < 2
    places, ends = figures[0].axes[1].collections[0].get_paths()[0].vertices.T
    for k in data["x"][-300:].argmin() - 300, data["x"][-300:].argmax() - 300:
        drawn = ends[np.isclose(places, data["x"][k] if features == "x" else rows[k])]
        assert_allclose([drawn.min(), drawn.max()], [low[k], high[k]])


def test_a_band_that_is_refused_leaves_a_note_and_a_model(command):
    write(noisy_sine(150))
    found = report(command, "fit data.csv --target y --features x --intervals --save m.npz --json")
    assert "at least 162 samples" in found["notes"][0] and "band" not in found
    assert "at least 162 samples" in command("predict m.npz data.csv --intervals -o out.csv")[2]
    assert not Path("out.csv").exists()
    write(noisy_sine(), "more.csv")
    assert "band" in report(command, "fit more.csv --resume m.npz --overlap 0 --json")


def test_intervals_need_a_model_that_has_them(command):
    write(noisy_sine(300))
    line = "fit data.csv --target y --features x --save m.npz"
    assert "needs --intervals" in command(f"{line} --level 0.9")[2]
    assert command(line)[0] == 0
    for later in ("predict m.npz data.csv", "fit data.csv --resume m.npz"):
        assert "fit it anew" in command(f"{later} --intervals")[2]


def test_a_column_of_weights(command):
    write(data := noisy_sine(300))
    line = "fit data.csv --target y --features x --weights w --raw --budget 0"
    assert command(f"{line} --save m.npz")[0] == 0
    f = mf.KernelLearner(RBF(1), lam=0, theta=0.5, step=0.5, t0=500)
    f.update(data["x"], data["y"], data["w"])
    write({"x": data["x"]}, "new.csv")
    assert command("predict m.npz new.csv -o out.csv")[0] == 0
    assert_allclose(read("out.csv")[2], f.predict(data["x"]))
    assert report(command, "fit data.csv --resume m.npz --json")["scored"] == 0
    data["w"][250] = -1
    write(data)
    assert "row 251 has the negative weight -1" in command(line)[2]


def test_labels_are_not_standardised_and_give_probabilities(command):
    data = noisy_sine()
    write(data := data | {"y": 1 * (data["y"] > 50)})
    line = "fit data.csv --target y --features x --loss logistic --batch 2"
    errors = report(command, f"{line} --predictions out.csv --json")["mse"]
    assert errors["mixfast"] < errors["mean"] / 3 and 0 < read("out.csv")[2].min() < 0.1
    assert "leave out --difference" in command(f"{line} --difference")[2]
    data["y"][2500] = 2
    write(data)
    assert "row 2501 of y holds 2" in command(line)[2]


def test_a_quantile_is_scored_by_the_values_below_it(command):
    write(noisy_sine())
    found = report(command, "fit data.csv --target y --features x --loss pinball(0.8) --json")
    assert found["below"] / found["scored"] == pytest.approx(0.8, abs=0.03)


@pytest.mark.parametrize("name", ["elnino_monthly", "sunspots_yearly"])
def test_the_defaults_beat_the_last_value(command, name):
    errors = report(command, ["fit", f"{DATA / name}.csv", *FIT.split()[2:], "--lags", "12"])["mse"]
    assert errors["mixfast"] < 0.7 * errors["last_value"] < errors["mean"]


@pytest.mark.parametrize("difference", [False, True])
def test_fit_is_the_recursion_on_windows_without_gaps(command, difference, monkeypatch):
    monkeypatch.setattr(table, "CHUNK_ROWS", 7)
    a, y = np.random.default_rng(0).normal(5, 3, (2, 90))
    y[[30, 31, 60]] = a[70] = np.nan
    write({"a": a, "y": y})
    flags = "--features A --lags 2 --warmup 20 --budget 0 --predictions p.csv --json"
    found = report(command, f"fit data.csv --target y {flags}" + " --difference" * difference)

    z = np.append(np.nan, np.diff(y)) if difference else y
    rows = [t for t in range(2, 90) if not np.isnan([a[t], *z[t - 2 : t + 1]]).any()]
    x, out = np.array([[a[t], z[t - 2], z[t - 1]] for t in rows]), z[rows]
    centre, scale = out[:20].mean(), out[:20].std()
    x = (x - [x[:20, 0].mean(), centre, centre]) / [x[:20, 0].std(), scale, scale]
    exact = textbook(RBF(3**0.5), x, (out - centre) / scale, lam=0, theta=0.5, step=0.5, t0=500)
    expected = (exact.predictions * scale + centre + y[rows] - out)[20:]
    scored = np.array(rows[20:])
    assert_close(read("p.csv"), [scored + 1, y[scored], expected], 1e-11)
    assert (found["rows"], found["empty"], found["scored"]) == (90, 4, len(scored))
    means = [np.nanmean(y[:t]) for t in scored]
    for name, guess in {"mixfast": expected, "last_value": y[scored - 1], "mean": means}.items():
        assert found["mse"][name] == pytest.approx(np.mean((guess - y[scored]) ** 2))


def test_no_prediction_depends_on_a_later_row(command):
    y = np.sin(np.arange(300) / 3)
    for name, values in {"a": y, "b": np.append(y[:102], 1e3 * y[102:])}.items():
        write({"y": values})
        command(f"fit data.csv --target y --lags 2 --predictions {name}.csv")
    assert read("a.csv")[2, 0] == read("b.csv")[2, 0] != read("b.csv")[2, 1]


def test_resume_and_predict(command, figures):
    y = np.sin(np.arange(500) / 3) + np.arange(500) / 50
    for name, values in {"all": y, "first": y[:333], "rest": y[333:]}.items():
        write({"y": values}, f"{name}.csv")
    flags = "--target y --lags 3 --difference"
    assert command(f"fit all.csv {flags} --predictions whole.csv --plot")[0] == 0
    assert Path("mixfast-fit.png").read_bytes().startswith(b"\x89PNG")
    lines, (rows, actual, predicted) = lines_of(figures[0].axes[0]), read("whole.csv")[:, -300:]
    assert_array_equal(lines["actual"], [rows, actual])
    assert_array_equal(lines["predicted before learning"], [rows, predicted])
    command(f"fit first.csv {flags} --save model")

    status, out, err = command("predict model first.csv")
    assert (status, out.splitlines()[:2]) == (0, ["row,actual,prediction", "1,0.0,"])
    assert "4 of 333 rows" in err
    assert command(f"fit rest.csv {flags} --save model --resume --predictions p.csv")[0] == 0
    assert_array_equal(read("p.csv")[1:], read("whole.csv")[1:, -167:])
    assert out.splitlines()[-1] == f"334,,{float(read('p.csv')[2, 0])!r}"
    assert mf.load("model").n_seen == 496
    assert (
        "skipped 167 rows that the model had already learnt"
        in command("fit rest.csv --resume model")[1]
    )
    assert "--lags differs" in command("fit rest.csv --resume model --lags 4")[2]
    assert "--lam is 0.5" in command("fit rest.csv --resume model --lam 0.5")[2]


def test_a_kernel_that_cannot_be_saved_is_refused_before_any_row_is_read(command):
    Path("data.csv").write_text("x,y\nnot a number,1\n")
    flags = "--target y --features x --kernel 1+features(x) --gamma 0.1 --save model"
    status, _, err = command(f"fit data.csv {flags}")
    assert status == 1
    assert "--save cannot take a kernel with features" in err


def test_predict_needs_only_the_features(command):
    x = np.random.default_rng(0).random(400)
    write({"x": x, "y": 100 + x})
    command("fit data.csv --target y --features x --save model")
    write({"X": x[:5]})
    assert command("predict model data.csv -o p.csv")[0] == 0
    assert_close(read("p.csv")[2], 100 + x[:5], 0.03)
    assert command("predict model data.csv --predictions p.csv")[0] == 2
    plain = mf.KernelLearner(RBF(1), initial=([0.5], [2]))
    plain.save("plain")
    assert command("predict plain data.csv --features x -o p.csv")[0] == 0
    assert_array_equal(read("p.csv")[2], plain.predict(x[:5]))


@pytest.mark.parametrize(
    ("content", "flags"),
    [
        (CLEAN.replace(",", ";"), ""),
        (CLEAN.replace(",", "\t").upper(), ""),
        (CLEAN.replace(",", ";").replace(".", ","), "--decimal ,"),
        (CLEAN.replace(",", ";").replace(".", ","), ""),
        ("\ufeff" + CLEAN.replace("\n", "\r\n"), ""),
        ("Weekly CO2\n" + CLEAN, ""),
        ("Value,\n,\n" + CLEAN + ",\n,\n", ""),
        (CLEAN.replace("\n", "\n\n"), ""),
        (CLEAN.replace(",\n", ",#N/A\n").replace(",", ", "), ""),
        (CLEAN.replace(",\n", "\n") + "  \n", "--sep ,"),
        (CLEAN.replace("date", "Zürich").encode("latin-1"), "--encoding latin-1"),
        (CLEAN.encode("utf-16"), "--encoding UTF-16"),
        (CLEAN.replace("1958-04-05", "'s-Hertogenbosch").replace("1959-04-04", "kids'"), ""),
        (CLEAN.replace("1959-04-04", '"two\nlines, quoted"'), "--sep ,"),
        (
            CLEAN.replace("value", "value,")
            .replace("\n1", ",\n1")
            .replace(",,\n1958-03", ",\n1958-03")
            .rstrip("\n")
            + ",\n",
            "",
        ),
    ],
    ids=range(15),
)
def test_files_as_users_save_them(command, content, flags):
    Path("data.csv").write_text(CLEAN)
    expected = report(command, FIT)
    Path("data.csv").write_bytes(content if isinstance(content, bytes) else content.encode())
    assert report(command, f"{FIT} {flags}") == expected


@pytest.mark.slow
def test_rows_of_bare_separators_are_passed_over_with_a_note(command, monkeypatch):
    monkeypatch.setattr(table, "CHUNK_ROWS", 2)
    Path("data.csv").write_text(CLEAN)
    expected = report(command, FIT)
    Path("data.csv").write_text(CLEAN.replace("1959-04-04", ",\n" * 5 + "1959-04-04"))
    notes = ["passed over 5 rows without content"]
    assert report(command, FIT) == expected | {"notes": notes}


def test_a_quote_that_first_comes_late(command):
    lines = [f"note,{k % 7}" for k in range(30_000)]
    Path("data.csv").write_text("\n".join(["what,value", *lines, '"moved, again",3']))
    assert report(command, FIT)["rows"] == 30_001


def test_parquet_and_awkward_names(command):
    Path("data.csv").write_text(CLEAN)
    expected, name = report(command, FIT), """v"; DROP 'x' --"""
    quoted = name.replace('"', '""')
    duckdb.sql(f"COPY (SELECT value AS \"{quoted}\" FROM 'data.csv') TO 'a1.parquet'")
    Path("a1.parquet").rename("it's [1]*.parquet")
    assert (
        report(command, ["fit", "it's [1]*.parquet", *FIT.split()[4:], "--target", name])
        == expected
    )


@pytest.mark.parametrize(
    ("content", "flags", "message"),
    [
        (CLEAN, "--decimal ,", "pass --decimal ."),
        (CLEAN.replace(".", ","), "", "--decimal"),
        (CLEAN.replace(".", ","), "--sep ,", "more cells than the header"),
        (CLEAN.replace("date", "Zürich").encode("latin-1"), "", "--encoding latin-1"),
        (CLEAN.encode("utf-16"), "", "--encoding utf-16"),
        (CLEAN.replace("317.3", "high"), "", "row 2 of data.csv holds 'high' in column 'value'"),
        (CLEAN.replace("value", "co2"), "", "no column 'value'; its header reads as 'date', 'co2'"),
        (CLEAN.replace("date", "value"), "", "more than one column"),
        (CLEAN.replace("317.3", "1,317.3"), "--sep ,", "row 2 of data.csv has more cells"),
        ("value\n1\n2\nvalue\n3\n4\n", "", "holds 'value'"),
        (CLEAN, "--domain -1 1", "widen --domain"),
        (CLEAN, "--resume p.csv", "already reads"),
        (BODY, "", "needs a header"),
        (HEADER, "", "too few"),
        ("", "", "is empty"),
        (CLEAN, "--predictions data.csv", "already reads"),
        (CLEAN, "--features Value", "its own feature"),
        (CLEAN, "--warmup 500", "nothing to score"),
        (CLEAN, "--resume data.csv", "not a mixfast file"),
    ],
    ids=range(19),
)
def test_a_bad_file_gets_one_line_and_writes_nothing(command, content, flags, message):
    Path("data.csv").write_bytes(content if isinstance(content, bytes) else content.encode())
    status, out, err = command(f"{FIT} --save model --predictions p.csv {flags}")
    assert (status, out, err.count("\n")) == (1, "", 1)
    assert message in err
    assert [path.name for path in Path().iterdir()] == ["data.csv"]


def test_mixing_uses_the_longest_stretch(command, figures):
    x = mf.CopulaChain(mf.copulas.Frank(8)).sample(700, rng=0)
    x[[99, 650]] = np.nan
    write({"t": np.arange(700), "x": x})
    status, out, _ = command("mixing --data data.csv --column X --lags 1,2 --plot --json m.json")
    assert status == 0
    assert "2 skipped" in out
    assert "rows 101 to 650" in out
    expected = mf.mixing.beta(mf.copulas.fit(x[100:650]), [1, 2])
    found, (axes,) = json.loads(Path("m.json").read_text()), figures[0].axes
    assert found["beta"] == expected.tolist()
    assert Path("mixfast-mixing.png").read_bytes().startswith(b"\x89PNG")
    lines = lines_of(axes)
    assert_array_equal(lines["beta, with a 95% interval"], [[1, 2], expected])
    assert_array_equal(lines["checkerboard"], [[1, 2], found["checkerboard"]])
    assert_array_equal(lines["its noise floor"], [[1], [found["noise_floor"]]])
    assert_allclose(band_of(axes.collections[0]), [[1, 2], *found["interval"]])


@pytest.mark.skipif(
    sys.platform != "linux" or "MIXFAST_SANITIZED" in os.environ, reason="reads /proc's memory"
)
def test_a_large_file_is_not_kept_in_memory(run_python, tmp_path):
    note = "a long note, in quotes. " * 16
    peaks = []
    for n in (50_000, 300_000):
        with (tmp_path / "data.csv").open("w") as file:
            file.write("value,note\n")
            file.writelines(f'{k},"{note}"\n' for k in range(n))
        peak = run_python(f"""
import pathlib, numpy as np
from mixfast._tables.table import Table
from mixfast._tables.options import ReadOptions
chunks = Table(pathlib.Path("data.csv"), ["value"], ReadOptions()).chunks()
assert np.array_equal(np.vstack([each.values for each in chunks])[:, 0], np.arange({n}))
print(pathlib.Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0])
""")
        peaks.append(int(peak.split()[-1]) / 1000)
    assert peaks[1] < peaks[0] + 50  # megabytes, for 98 more of text


def test_quoted_lines_that_look_like_rows_are_never_read_as_rows(command):
    note = "\n7,8" * 1000
    Path("data.csv").write_text("value,note\n" + "".join(f'{k},"{note}"\n' for k in range(1200)))
    found = report(command, FIT)
    assert found["rows"] == 1200
    assert "row 1 of data.csv has a quoted cell" in found["notes"][0]
    assert report(command, FIT + " --sep ,") == found
