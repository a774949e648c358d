"""Fast, exact online kernel learning on dependent data."""

import os as _os
import pkgutil as _pkgutil

# In a clone this folder hides the installed package, which alone has the compiled modules.
__path__ = _pkgutil.extend_path(__path__, __name__)

try:
    import mixfast._isa as _isa
except ModuleNotFoundError as error:
    raise ImportError(
        "mixfast's compiled modules are not installed for this Python. "
        "Run `pip install .` in the repository, or `make setup` and use .venv/bin/python."
    ) from error

from mixfast import bounds, copulas, hilbert, kernels, mixing
from mixfast._certify import certify
from mixfast._chains import CopulaChain
from mixfast._finite import FiniteChain
from mixfast._forecast import Forecast, forecast
from mixfast._learner import KernelLearner
from mixfast._limits import limits
from mixfast._load import load
from mixfast._problem import Problem
from mixfast._study.result import SimulationResult
from mixfast._study.simulate import simulate
from mixfast._version import __version__ as __version__

__all__ = [
    "CopulaChain",
    "FiniteChain",
    "Forecast",
    "KernelLearner",
    "Problem",
    "SimulationResult",
    "bounds",
    "certify",
    "copulas",
    "forecast",
    "hilbert",
    "kernels",
    "limits",
    "load",
    "mixing",
    "simulate",
]

if _os.environ.get("MIXFAST_ISA"):
    _isa.select(_os.environ["MIXFAST_ISA"])
