"""The coverage and the width of `confidence_interval`. docs/validation.md has the results.

python bench/intervals.py table [RUNS]
python bench/intervals.py random [CASES [FIRST]]
"""

import sys
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).parents[1] / "tests" / "support"))

from coverage_cases import Case

from mixfast.copulas import Clayton, Frank, Frechet, Gaussian, Gumbel, Independence
from mixfast.kernels import RBF, Linear, Matern, Polynomial, Sobolev
from mixfast.losses import Hinge, Huber, Logistic, Pinball, Squared

TABLE = {
    "As above": {},
    "AR(0.9) noise": {"memory": 0.9},
    "AR(0.999) noise": {"memory": 0.999},
    "t = 1000": {"t": 1000},
    "t = 1e6": {"t": 10**6},
    "`average=True`": {"options": {"average": True}},
    "`t0=1`": {"options": {"t0": 1}},
    "`t0=1000`": {"options": {"t0": 1000}},
    "`theta=0.5`": {"options": {"theta": 0.5}},
    "`lam=0.1`": {"options": {"lam": 0.1}},
    "`lam=1e-4`": {"options": {"lam": 1e-4}},
    "`lam=0`, `t0=1`": {"options": {"lam": 0, "t0": 1}},
    "`1 + Linear()`, `lam=0`": {"kernel": 1 + Linear(), "options": {"lam": 0}},
    "`Matern(0.2)`, `lam=1e-3`": {"kernel": Matern(0.2), "options": {"lam": 1e-3}},
    "`Pinball(0.9)`": {"options": {"loss": Pinball(0.9)}},
    "`Logistic()`": {"options": {"loss": Logistic()}},
    "`Hinge()`": {"options": {"loss": Hinge()}},
    "Weights, `batch=10`": {"is_weighted": True, "options": {"batch": 10}},
    "`KernelTD`, `discount=0.9`": {"options": {"discount": 0.9}},
    "Independent inputs, `gamma=0.2`, t = 1e6": {
        "copula": Independence(),
        "t": 10**6,
        "options": {"gamma": 0.2},
    },
}
KERNELS = [RBF(0.1), RBF(0.4), Matern(0.3), Sobolev(), Linear(), 1 + Linear(), Polynomial(3)]
COPULAS = [Independence(), Frank(5), Frank(30), Frank(-10), Gaussian(0.99), Clayton(3), Gumbel(3)]
COPULAS += [Frechet(0.9, 0)]
RULES = [{"loss": each} for each in [Squared()] * 4 + [Huber(0.3), Pinball(0.25), Logistic()]]
RULES += [{"discount": 0.7}]


def random_case(seed):
    rng = np.random.default_rng(seed)

    def pick(*options):
        return options[rng.integers(len(options))]

    t, kernel = pick(1000, 10**4, 10**4, 10**5, 10**5, 3 * 10**5), pick(*KERNELS)
    has_finite_rank = kernel in KERNELS[-3:]
    options = pick(*RULES) | {
        "lam": pick(0 if has_finite_rank else 1e-4, 1e-3, 0.01, 0.1),
        "theta": pick(0.5, 0.6, 0.75, 0.9),
        "t0": pick(1, 10, 100, 1000),
        "average": pick(True, 100, t // 10, t // 2),
        "batch": pick(1, 1, 1, 4) if t > 1000 else 1,
    }
    memory, noise, is_weighted = pick(0, 0, 0.5, 0.9), pick(0.1, 0.3, 1), pick(False, False, True)
    return Case(options, kernel, pick(*COPULAS), t, memory, noise, is_weighted=is_weighted)


def row(found):
    covered, width, refused, plain = found
    return f"{100 * covered:.1f} | {width:.2f} | {100 * refused:.0f} | {100 * plain:.1f}"


def table(n_runs=200):
    print("| Set-up | Covers, % | Width | Refused, % | Plain batch means cover, % |")
    for name, settings in TABLE.items():
        case = Case(**settings)
        runs = n_runs if case.t < 10**6 else n_runs // 2
        print(f"| {name} | {row(case.coverage(runs))} |", flush=True)


def random(n_cases=40, first=100):
    results = []
    for seed in range(first, first + n_cases):
        case = random_case(seed)
        results.append(found := case.coverage(100, rng=seed))
        print(f"{seed} | {row(found)} | {case}", flush=True)
    results = np.array(results)
    is_fine = results[:, 3] >= 0.92
    for name, chosen in [("cover 92% or more", is_fine), ("cover less", ~is_fine)]:
        print(f"\n{chosen.sum()} set-ups where plain batch means {name}.")
        for label, column in zip(
            ["Covers", "Width", "Refused", "Plain"], results[chosen].T, strict=True
        ):
            print(label, np.nanpercentile(column, [0, 10, 50, 90, 100]).round(3))


if __name__ == "__main__":
    {"table": table, "random": random}[sys.argv[1]](*map(int, sys.argv[2:]))
