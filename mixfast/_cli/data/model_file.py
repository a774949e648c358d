"""A learner with its preprocessing, as `fit` saves it in the learner's metadata."""

import dataclasses
import hashlib
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import TypeVar

import numpy as np

from mixfast import KernelLearner, load
from mixfast._cli.data.recipe import Recipe, Windows
from mixfast._cli.data.scores import Baselines
from mixfast._lib.checks import Floats, count, real

KEY = "mixfast fit"
_CONTENTS = {
    "KernelLearner": "a learner, as mixfast fit and predict use",
    "KernelRLS": "a KernelRLS",
    "Forecaster": "a forecaster, as mixfast forecast --resume uses",
    "ForecasterSet": "forecasters of several series, as mixfast forecast --resume uses",
    "SimulationResult": "the result of a simulation",
}

Kind = TypeVar("Kind")


@dataclasses.dataclass
class Fitted:
    """Everything that `fit --resume` needs to continue."""

    learner: KernelLearner
    recipe: Recipe
    windows: Windows
    baselines: Baselines
    # A digest of the first rows of the file that was learnt last.
    opening: str = ""
    # The last row's time, as an instant and on its clock, and the markers of missing values.
    last_time: list[int] | None = None
    missing: Sequence[str] = ()

    def save(self, path: Path) -> None:
        self.learner.metadata[KEY] = {
            "preprocessing": dataclasses.asdict(self.recipe),
            "recent": [None if np.isnan(each) else each for each in self.windows.recent.tolist()],
            "baselines": dataclasses.asdict(self.baselines),
            "opening": self.opening,
            "last_time": self.last_time,
            "missing": list(self.missing),
        }
        self.learner.save(path)


def checked_opening(chunk: Floats, last: str) -> str:
    """A digest of a file's first rows. It warns if the file that was learnt last had the same."""
    digest = hashlib.sha256(repr(chunk[:20].tolist()).encode()).hexdigest()[:16]
    if digest == last:
        warnings.warn(
            "this file begins like the one that the model learnt last, so those rows are "
            "learnt again. --resume expects only the rows that follow",
            RuntimeWarning,
            stacklevel=1,
        )
    return digest


def load_kind(path: Path, *kinds: type[Kind]) -> Kind:
    if not isinstance(found := load(path), kinds):
        raise ValueError(
            f"{path} holds {_CONTENTS[type(found).__name__]}, not a model for this command"
        )
    return found


def load_learner(path: Path) -> KernelLearner:
    return load_kind(path, KernelLearner)


def fitted_from(learner: KernelLearner, path: Path) -> Fitted:
    if KEY not in learner.metadata:
        raise ValueError(f"{path} was not saved by mixfast fit, so it names no columns")
    try:
        stored = learner.metadata[KEY]
        recipe = Recipe(**stored["preprocessing"])
        recent = np.array(stored["recent"], np.float64).reshape(recipe.memory)
        n, mean, last = (stored["baselines"][name] for name in ("n", "mean", "last"))
        baselines = Baselines(count("n", n), real("mean", mean), real("last", last))
        time, missing = stored.get("last_time"), [str(each) for each in stored.get("missing", [])]
        time = None if time is None else np.array(time, np.int64).reshape(2).tolist()
    except (KeyError, OverflowError, TypeError, ValueError) as error:
        raise ValueError(f"cannot load {path}: its preprocessing is damaged: {error}") from None
    windows, opening = Windows(recipe, recent), str(stored.get("opening"))
    return Fitted(learner, recipe, windows, baselines, opening, time, missing)
