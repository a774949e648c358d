"""Copulas: immutable values that give the law of a chain's consecutive states."""

from mixfast.copulas._algebraic import FGM, AliMikhailHaq, Plackett
from mixfast.copulas._archimedean import Clayton, Frank, Gumbel, Joe
from mixfast.copulas._base import Copula
from mixfast.copulas._checkerboard import Checkerboard
from mixfast.copulas._elliptical import Gaussian, StudentT
from mixfast.copulas._fit import fit
from mixfast.copulas._mixture import Mixture
from mixfast.copulas._singular import Frechet, Independence, MarshallOlkin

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

# Pickles then name this module, whatever becomes of the private ones.
for _name in __all__:
    globals()[_name].__module__ = __name__
Copula.rotate.__module__ = Copula.power.__module__ = __name__
