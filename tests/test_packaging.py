"""mixfast as users get it: installed in a clean environment, outside the checkout.

`make test` supplies the wheel, and `make check-installs` asks for the other two ways.
"""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
EMBEDDING = """
import numpy as np, scipy.stats, threading, mixfast as mf, seasons
from mixfast.kernels import RBF

def sine(x):
    return np.sin(2 * np.pi * x)

def same_kernel(X, Y):
    return np.exp(-2 * (np.sin(np.pi * (X - Y.T)) / 0.7) ** 2)

arc = mf.CopulaChain(seasons.Arc(0.3))
x = arc.sample(600, rng=0)
assert (np.diff(x) % 1 < 0.3).all() and abs(arc.copula.cdf(0.5, 1) - 0.5) < 1e-12

beta = mf.CopulaChain(mf.copulas.Frank(5), scipy.stats.beta(2, 2))
finite = mf.FiniteChain([[0.5, 0.5], [0.2, 0.8]], [0.1, 0.7])
pairs = [(seasons.Periodic(0.7), same_kernel), (RBF(0.1), RBF(0.1))]
for chain, (compiled, plain) in zip([arc, beta, finite], pairs + pairs):
    f, twin = (mf.KernelLearner(kernel, domain=(0, 1)) for kernel in (compiled, plain))
    error = seasons.track(f, chain, 600, rng=0)
    x = chain.sample(600, rng=0)
    x = finite.values[x] if chain is finite else x
    assert abs(error - np.mean((twin.update(x, sine(x)) - sine(x)) ** 2)) < 1e-12
    assert abs(seasons.value_at(f, 0.4) - twin.predict(0.4)) < 1e-12 and f.n_seen == 600

try:
    seasons.value_at(f, 1.5)
except ValueError as error:
    print(error)

f = mf.KernelLearner(mf.kernels.Matern(0.1))
threads = [threading.Thread(target=seasons.track, args=(f, arc, 50_000)) for _ in range(2)]
[each.start() for each in threads]
f.update(np.zeros(50_000), np.zeros(50_000))
[each.join() for each in threads]
print(f.n_seen)
"""


@pytest.fixture
def clean(tmp_path):
    """Runs a program of a new virtual environment, and returns how it ended."""
    subprocess.run([sys.executable, "-m", "venv", tmp_path / "venv"], check=True)
    environment = {k: v for k, v in os.environ.items() if not k.startswith(("PYTHON", "MESON"))}
    others = [p for p in os.environ["PATH"].split(os.pathsep) if not p.startswith(sys.prefix + "/")]
    environment["PATH"] = os.pathsep.join([str(tmp_path / "venv/bin"), *others])

    def run(program, *arguments, cwd=tmp_path, check=True):
        command = [tmp_path / "venv/bin" / program, *arguments]
        done = subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True)
        assert done.returncode == 0 or not check, done.stdout + done.stderr
        return done

    return run


def run_the_demo(clean, tmp_path):
    assert "spectral engine" in clean("mixfast", "demo").stdout
    assert (tmp_path / "mixfast-demo.png").stat().st_size > 10_000


@pytest.mark.skipif("MIXFAST_WHEEL" not in os.environ, reason="make test builds the wheel")
def test_the_wheel(clean, tmp_path):
    wheel = os.environ["MIXFAST_WHEEL"]
    clean("pip", "install", "--no-compile", wheel)
    assert '".[cli]"' in clean("mixfast", "demo", check=False).stderr
    assert '".[dask]"' in clean("mixfast", "simulate", "--scheduler", "x", check=False).stderr
    assert '".[sklearn]"' in clean("python", "-c", "import mixfast.sklearn", check=False).stderr
    clean("python", "-c", "import mixfast; mixfast.KernelLearner(mixfast.kernels.RBF())", cwd=ROOT)

    (package,) = tmp_path.glob("venv/lib/*/site-packages/mixfast")
    assert (package / "py.typed").exists()
    assert {path.name for path in package.glob("*.pxd")} == {"__init__.pxd", "embed.pxd"}
    for module in package.rglob("*.so"):
        assert module.with_name(module.name.split(".")[0] + ".pyi").exists()

    clean("pip", "install", "--no-compile", f"{wheel}[cli]", "meson-python", "ninja", "Cython")
    run_the_demo(clean, tmp_path)
    example = shutil.copytree(ROOT / "examples/embedding", tmp_path / "example")
    clean("pip", "install", "--no-build-isolation", "-Csetup-args=-Doptimization=0", example)
    refusal, n_seen = clean("python", "-c", EMBEDDING).stdout.splitlines()
    assert "holds 1.5, outside the domain" in refusal
    assert n_seen == "150000"


@pytest.mark.skipif("MIXFAST_ALL_INSTALLS" not in os.environ, reason="see make check-installs")
@pytest.mark.parametrize("way", ["sdist", "git"])
def test_from_source(way, clean, tmp_path):
    source = f"git+{ROOT.as_uri()}"
    if way == "sdist":
        subprocess.run([sys.executable, "-m", "build", "--sdist", "-o", tmp_path, ROOT], check=True)
        source = next(tmp_path.glob("*.tar.gz")).as_uri()
    clean("pip", "install", f"mixfast[cli] @ {source}")
    run_the_demo(clean, tmp_path)
