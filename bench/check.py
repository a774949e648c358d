"""Fail if the working tree is slower than a git revision: python bench/check.py [--base REVISION]

Both are built in the same way, and then run on one core, in pairs of runs whose order alternates.
The median of the pairs' ratios ignores bursts of noise. A process's speed also depends on its
memory layout, so each round starts new processes. A workload that looks slow gets more rounds.
"""

import argparse
import contextlib
import math
import os
import shutil
import statistics
import subprocess
import sys
import sysconfig
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
BUILDS = ROOT / "build" / "bench-check"
# A time ratio above SLOWER fails, and one above SUSPECT gets more rounds. Noise is a few percent.
SLOWER, SUSPECT = 1.15, 1.06
PAIRS, ROUNDS, ROUNDS_IF_SUSPECT = 5, 3, 9


def install(source, name):
    site = BUILDS / name / "site"
    shutil.rmtree(site, ignore_errors=True)
    pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--no-build-isolation"]
    build = f"-Cbuild-dir={BUILDS / name / 'meson'}"
    subprocess.run([*pip, build, "--target", site, source], check=True)
    return site


def install_revision(revision):
    found = subprocess.run(
        ["git", "rev-parse", "--verify", "--quiet", f"{revision}^{{commit}}"],
        cwd=ROOT,
        capture_output=True,
        text=True,
    )
    if found.returncode:
        sys.exit(f"git knows no revision {revision!r}; name one with make bench-check BASE=...")
    commit = found.stdout.strip()
    source = BUILDS / commit / "source"
    if not (source / "complete").exists():
        source.mkdir(parents=True, exist_ok=True)
        archive = subprocess.check_output(["git", "archive", commit], cwd=ROOT)
        subprocess.run(["tar", "-x", "-C", source], input=archive, check=True)
        (source / "complete").touch()
    return install(source, commit)


@contextlib.contextmanager
def timer(site, flags):
    """Yields the names of the workloads, and a function that times one on this build."""
    # Without -S, Python would import the editable install instead of this build.
    path = os.pathsep.join([str(site), sysconfig.get_path("platlib")])
    with subprocess.Popen(
        [sys.executable, "-S", ROOT / "bench" / "workloads.py", *flags],
        env=os.environ | {"PYTHONPATH": path, "OPENBLAS_NUM_THREADS": "1"},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    ) as process:

        def answer():
            return process.stdout.readline().strip() or sys.exit(f"the build in {site} failed")

        def seconds(name):
            print(name, file=process.stdin, flush=True)
            return float(answer())

        origin, *names = answer().split("\t")
        if not Path(origin).is_relative_to(site):
            sys.exit(f"meant to time {site}, but mixfast came from {origin}")
        yield names, seconds


def one_round(base, tree, wanted, is_long):
    flags, pairs = (["--long"], 1) if is_long else ([], PAIRS)
    with timer(base, flags) as (_, old), timer(tree, flags) as (names, new):

        def ratio(name, old_first):
            times = {each: each(name) for each in ((old, new) if old_first else (new, old))}
            return times[new] / times[old]

        return {
            name: statistics.median(ratio(name, pair % 2) for pair in range(pairs))
            for name in wanted or names
        }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--base", default="main", metavar="REVISION")
    parser.add_argument("--long", action="store_true", help="time the workloads that take seconds")
    arguments = parser.parse_args()
    revision = arguments.base
    print(f"Building {revision} and the working tree.", flush=True)
    base, tree = install_revision(revision), install(ROOT, "tree")
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})

    ratios = {}
    for done in range(ROUNDS_IF_SUSPECT):
        suspects = [name for name, found in ratios.items() if statistics.median(found) > SUSPECT]
        if done >= ROUNDS and not suspects:
            break
        wanted = suspects if done >= ROUNDS else None
        for name, ratio in one_round(base, tree, wanted, arguments.long).items():
            ratios.setdefault(name, []).append(ratio)

    medians = {name: statistics.median(found) for name, found in ratios.items()}
    print(f"\n{'':21}time over {revision}'s")
    for name, ratio in medians.items():
        shown = "new" if math.isnan(ratio) else f"{ratio:.3f}"
        print(f"{name:21}{shown}{'  SLOWER' * (ratio > SLOWER)}")
    if slower := [name for name, ratio in medians.items() if ratio > SLOWER]:
        sys.exit(f"\nMore than {SLOWER - 1:.0%} slower: {'; '.join(slower)}")
    print(f"\nNothing is more than {SLOWER - 1:.0%} slower.")


if __name__ == "__main__":
    main()
