"""Fast, exact online kernel learning on dependent data."""

import importlib as _importlib
import os as _os
import pkgutil as _pkgutil
import typing as _typing

# In a clone this folder shadows the installed package, so search there too for compiled modules.
__path__ = _pkgutil.extend_path(__path__, __name__)

try:
    import mixfast._core.isa as _isa
except ModuleNotFoundError as error:
    raise ImportError(
        "mixfast's compiled modules are not installed for this Python. "
        "Run `pip install .` in the repository, or `make setup` and use .venv/bin/python."
    ) from error

from mixfast import _legacy
from mixfast._lib.version import __version__ as __version__

if _typing.TYPE_CHECKING:
    from mixfast import bounds, copulas, hilbert, kernels, mixing, targets
    from mixfast._chains.copula_chain import CopulaChain
    from mixfast._chains.finite_chain import FiniteChain
    from mixfast._learner.learner import KernelLearner
    from mixfast._learner.power import Power
    from mixfast._learner.rls import KernelRLS
    from mixfast._lib.limits import limits
    from mixfast._load import load
    from mixfast._problem.problem import Problem
    from mixfast._problem.solution import Solution
    from mixfast._problem.source_target import SourceTarget
    from mixfast._problem.spectrum import Spectrum
    from mixfast._series.backtest import backtest, backtest_chunks
    from mixfast._series.forecaster import Forecaster
    from mixfast._series.forecaster_set import ForecasterSet
    from mixfast._series.results import Backtest, BacktestScores, Prediction
    from mixfast._sources.autoregression import Autoregression
    from mixfast._sources.noise import Noise
    from mixfast._sources.process import Process
    from mixfast._study.rate import Rate
    from mixfast._study.result import SimulationResult
    from mixfast._study.simulate import simulate
    from mixfast._study.sweep import Sweep, sweep
    from mixfast._theory.certify import certify
    from mixfast._theory.expected_error import Forecast, expected_error
    from mixfast._theory.steps_needed import StepsNeeded, steps_needed
    from mixfast._theory.tuning import tune

    forecast = expected_error

# Each name is imported at its first use, which keeps `import mixfast` quick.
_SUBMODULES = ("bounds", "copulas", "embed", "hilbert", "kernels", "mixing", "targets")
_HOMES = {
    "Autoregression": "_sources.autoregression:Autoregression",
    "Backtest": "_series.results:Backtest",
    "BacktestScores": "_series.results:BacktestScores",
    "CopulaChain": "_chains.copula_chain:CopulaChain",
    "FiniteChain": "_chains.finite_chain:FiniteChain",
    "Forecast": "_theory.expected_error:Forecast",
    "Forecaster": "_series.forecaster:Forecaster",
    "ForecasterSet": "_series.forecaster_set:ForecasterSet",
    "KernelLearner": "_learner.learner:KernelLearner",
    "KernelRLS": "_learner.rls:KernelRLS",
    "Noise": "_sources.noise:Noise",
    "Power": "_learner.power:Power",
    "Prediction": "_series.results:Prediction",
    "Problem": "_problem.problem:Problem",
    "Process": "_sources.process:Process",
    "Rate": "_study.rate:Rate",
    "SimulationResult": "_study.result:SimulationResult",
    "Solution": "_problem.solution:Solution",
    "SourceTarget": "_problem.source_target:SourceTarget",
    "Spectrum": "_problem.spectrum:Spectrum",
    "StepsNeeded": "_theory.steps_needed:StepsNeeded",
    "Sweep": "_study.sweep:Sweep",
    "backtest": "_series.backtest:backtest",
    "backtest_chunks": "_series.backtest:backtest_chunks",
    "certify": "_theory.certify:certify",
    "expected_error": "_theory.expected_error:expected_error",
    "forecast": "_theory.expected_error:expected_error",
    "limits": "_lib.limits:limits",
    "load": "_load:load",
    "simulate": "_study.simulate:simulate",
    "steps_needed": "_theory.steps_needed:steps_needed",
    "sweep": "_study.sweep:sweep",
    "tune": "_theory.tuning:tune",
}

__all__ = [
    "Autoregression",
    "Backtest",
    "BacktestScores",
    "CopulaChain",
    "FiniteChain",
    "Forecast",
    "Forecaster",
    "ForecasterSet",
    "KernelLearner",
    "KernelRLS",
    "Noise",
    "Power",
    "Prediction",
    "Problem",
    "Process",
    "Rate",
    "SimulationResult",
    "Solution",
    "SourceTarget",
    "Spectrum",
    "StepsNeeded",
    "Sweep",
    "backtest",
    "backtest_chunks",
    "bounds",
    "certify",
    "copulas",
    "expected_error",
    "forecast",
    "hilbert",
    "kernels",
    "limits",
    "load",
    "mixing",
    "simulate",
    "steps_needed",
    "sweep",
    "targets",
    "tune",
]


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})


# Hidden from type checkers, because a module's __getattr__ makes them accept any misspelt name.
if not _typing.TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name in _SUBMODULES:
            return _importlib.import_module(f"mixfast.{name}")
        if name not in _HOMES:
            raise AttributeError(f"module 'mixfast' has no attribute {name!r}")
        globals()[name] = _pkgutil.resolve_name(f"mixfast.{_HOMES[name]}")
        return globals()[name]


_legacy.install()
if _os.environ.get("MIXFAST_ISA"):
    _isa.select(_os.environ["MIXFAST_ISA"])
