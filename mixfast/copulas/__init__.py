"""Copulas: the joint distributions of consecutive states of a chain, on the scale of ranks."""

from mixfast._copulas.copula import Copula
from mixfast._copulas.families.algebraic import FGM, AliMikhailHaq, Plackett
from mixfast._copulas.families.archimedean import Clayton, Frank, Gumbel, Joe
from mixfast._copulas.families.checkerboard import Checkerboard
from mixfast._copulas.families.elliptical import Gaussian, StudentT
from mixfast._copulas.families.mixture import Mixture
from mixfast._copulas.families.singular import Frechet, Independence, MarshallOlkin
from mixfast.copulas._fit import fit

__all__ = [
    "FGM",
    "AliMikhailHaq",
    "Checkerboard",
    "Clayton",
    "Copula",
    "Frank",
    "Frechet",
    "Gaussian",
    "Gumbel",
    "Independence",
    "Joe",
    "MarshallOlkin",
    "Mixture",
    "Plackett",
    "StudentT",
    "fit",
]
