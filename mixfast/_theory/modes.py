"""A problem on finitely many cells, in the eigenfunctions (modes) of the kernel's operator."""

import dataclasses
import math

import numpy as np

from mixfast._chains.base import Discretised
from mixfast._experiment.experiment import Experiment
from mixfast._lib.checks import Floats
from mixfast._lib.threads import Pool
from mixfast._numerics.scaling import unit_of, weighted_norm
from mixfast._theory.memory import ChainMemory, NoiseMemory, chain_memory, noise_memory

# A mode whose eigenvalue is below this share of the largest is lost in rounding.
SMALLEST_MODE = 1e-13


@dataclasses.dataclass(frozen=True, eq=False)
class Modes:
    """Functions are coordinates on the modes, which are orthonormal in L2. `unit` is that of y."""

    cells: Discretised
    memory: ChainMemory
    noise: NoiseMemory
    # Falling eigenvalues, and a column for each mode with its values at the cells.
    mu: Floats
    functions: Floats
    unit: float
    # At each cell: the target, the noise's standard deviation, and K(x, x).
    target: Floats
    deviations: Floats
    diagonal: Floats
    # The coordinates of the target and of f_1, and the squared K-norm of the rest of f_1.
    wanted: Floats
    first: Floats
    unseen: float
    # For each mode, how many further steps the chain stays where the mode has the same value.
    lingering: Floats
    # The mean correlation of the kernel's sections at neighbouring cells; 1 for a finite chain.
    overlap: float

    @property
    def law(self) -> Floats:
        return self.cells.law

    @property
    def unlearnable(self) -> float:
        """The mean square of the part of the target that no mode has."""
        return float(self.law @ (self.target - self.functions @ self.wanted) ** 2)


def modes_of(experiment: Experiment, n_cells: int, caller: str) -> Modes:
    regression, model = experiment.regression, experiment.start
    cells, noise = regression.coordinates[0].discretised(n_cells), regression.noise
    x, law = np.clip(cells.x, model.space.low, model.space.high), cells.law
    gram, root = model.space.terms.gram(x, x), np.sqrt(law)[:, None]
    mu, vectors = np.linalg.eigh(root * gram * root.T)
    kept = np.flatnonzero(mu > SMALLEST_MODE * max(mu[-1], 0))[::-1]
    if len(kept) == 0:
        raise ValueError("the kernel is 0 at every state of the chain, so nothing can be learnt")
    mu, functions = mu[kept], vectors[:, kept] / root

    target = regression.target_at(x)
    deviations = math.sqrt(noise.variance) * np.broadcast_to(noise.factor(x), len(x))
    sizes = weighted_norm(law, target), weighted_norm(law, deviations)
    experiment.checked_size(caller, *sizes)
    with Pool(1) as pool:
        initial, norm = model.engine.predict(x, pool), model.engine.norm(pool)
    unit = unit_of(*sizes, weighted_norm(law, initial), 1e-140)
    wanted, first = (law * np.array([target, initial]) / unit) @ functions
    memory = chain_memory(cells)
    # The kernel, summed over all later steps, beyond what independent steps would give.
    later = law[:, None] * memory.summed() * gram
    diagonal = gram.diagonal()
    lingering = (functions * (later @ functions)).sum(axis=0) / ((law * diagonal) @ functions**2)
    return Modes(
        *(cells, memory, noise_memory(noise.chain, n_cells), mu, functions, unit),
        *(target / unit, deviations / unit, diagonal, wanted, first),
        unseen=max((norm / unit) ** 2 - first**2 @ (1 / mu), 0),
        lingering=np.maximum(lingering, 0),
        overlap=_overlap(gram, law) if cells.is_approximate else 1.0,
    )


def _overlap(gram: Floats, law: Floats) -> float:
    scales = np.sqrt(gram.diagonal()) + 1e-150
    return float(1 - law[1:] @ (1 - np.abs(gram.diagonal(1)) / scales[1:] / scales[:-1]))
