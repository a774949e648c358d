"""Fail if the working tree is slower than a git revision: python bench/check.py [--base REV]

Both are built in the same way, and then run on one core, in pairs of runs whose order alternates.
The median of the pairs' ratios ignores bursts of noise. A process's speed also depends on its
memory layout, so a workload that looks slow gets more rounds, each in new processes.
"""

import argparse
import contextlib
import os
import re
import shutil
import statistics
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
BUILDS = ROOT / "build" / "bench-check"
# A time ratio above SLOWER fails, and one above SUSPECT gets more rounds. Noise is a few percent.
SLOWER, SUSPECT = 1.15, 1.06
# A workload's round ends after so many pairs of runs, or so many seconds.
PAIRS, ROUND_SECONDS = 5, 0.3
# A suspect gets the most rounds, unless the fewest all find it slower.
FEWEST_ROUNDS, MOST_ROUNDS = 3, 9


class Unable(Exception):
    """A build cannot run a workload."""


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
def timer(site):
    """Yields the names of the workloads, and a function that times one on this build."""
    # Without -S, Python would import the editable install instead of this build.
    path = os.pathsep.join([str(site), sysconfig.get_path("platlib")])
    with (
        tempfile.TemporaryDirectory() as folder,
        subprocess.Popen(
            [sys.executable, "-S", ROOT / "bench" / "workloads.py"],
            cwd=folder,
            env=os.environ | {"PYTHONPATH": path, "OPENBLAS_NUM_THREADS": "1"},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        ) as process,
    ):

        def answer():
            return process.stdout.readline().strip() or sys.exit(f"the build in {site} failed")

        def seconds(name):
            print(name, file=process.stdin, flush=True)
            if not (text := answer())[0].isdigit():
                raise Unable(text)
            return float(text)

        origin, *names = answer().split("\t")
        if not Path(origin).is_relative_to(site):
            sys.exit(f"meant to time {site}, but mixfast came from {origin}")
        yield names, seconds


def one_round(name, old, new, number):
    """The median ratio of the new build's time to the old one's."""
    ratios, spent = [], 0.0
    while len(ratios) < PAIRS and spent < ROUND_SECONDS:
        order = (old, new) if (number + len(ratios)) % 2 else (new, old)
        times = {each: each(name) for each in order}
        ratios.append(times[new] / times[old])
        spent += sum(times.values())
    return statistics.median(ratios)


def is_undecided(ratios):
    is_plainly_slower = len(ratios) >= FEWEST_ROUNDS and min(ratios) > SLOWER
    return statistics.median(ratios) > SUSPECT and not is_plainly_slower


def compare(base, tree, pattern):
    """The ratio of times for each workload, and the errors of those that the base cannot run."""
    ratios, errors, wanted = {}, {}, None
    for number in range(MOST_ROUNDS):
        with timer(base) as (_, old), timer(tree) as (names, new):
            wanted = wanted or [name for name in names if re.search(pattern, name)]
            print(f"Round {number + 1}: {len(wanted)} of {len(names)} workloads.", flush=True)
            for name in wanted:
                try:
                    ratio = one_round(name, old, new, number)
                    ratios.setdefault(name, []).append(ratio)
                except Unable as error:
                    errors[name] = str(error)
                    try:
                        new(name)
                    except Unable as own:
                        sys.exit(f"The working tree cannot run {name}: {own}")
        if not (wanted := [name for name, found in ratios.items() if is_undecided(found)]):
            break
    return {name: statistics.median(found) for name, found in ratios.items()}, errors


def verdict(ratios, errors, revision):
    """Print the results, and exit with an error if anything is slower."""
    print(f"\nTime over that of {revision}:")
    for name, ratio in ratios.items():
        print(f"{ratio:6.3f}  {name}{'  SLOWER' * (ratio > SLOWER)}")
    for name, error in errors.items():
        print(f"   new  {name} ({error:.80})")
    if slower := [name for name, ratio in ratios.items() if ratio > SLOWER]:
        sys.exit("\n  ".join([f"\nMore than {SLOWER - 1:.0%} slower:", *slower]))
    if not ratios:
        sys.exit("\nNothing was compared.")
    print(f"\nNothing is more than {SLOWER - 1:.0%} slower.")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--base", default="main", metavar="REV", help="by default, main")
    meaning = "only the workloads whose names match this regular expression"
    parser.add_argument("-k", default="", type=re.compile, metavar="RE", help=meaning)
    arguments = parser.parse_args()
    revision = arguments.base
    print(f"Building {revision} and the working tree.", flush=True)
    base, tree = install_revision(revision), install(ROOT, "tree")
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    verdict(*compare(base, tree, arguments.k), revision)


if __name__ == "__main__":
    main()
