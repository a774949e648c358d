"""Upgrades of the pickled states that have no format version. Each only adds what is missing."""

import copy
from typing import Any

from mixfast._storage import Document

# For each class, the attributes that earlier releases lacked.
_ADDED: dict[str, Document] = {
    "Envelope": {"assumptions": ()},
    "ExpectedError": {"mse_total": None},
    "SimulationResult": {
        "settings": {},
        "standard_errors": None,
        "learners": None,
        "observed": None,
    },
    "river.Forecaster": {"bounds": "auto"},
    "sklearn.OnlineKernelRegressor": {
        "loss": "squared",
        "batch": 1,
        "shuffle": False,
        "n_passes": 1,
        "random_state": 0,
    },
}


def upgrade_attributes(name: str, state: Document) -> Document:
    """The attributes of a pickled instance of the class `name`, in today's form."""
    return copy.deepcopy(_ADDED[name]) | state


def restore_pickled_normals(law: Any) -> None:
    """Mend, in place, each SciPy Normal within `law` that pickle turned into a StandardNormal.

    Such an object still carries its parameters, but ignores them. Chains pickled in format 1 hold
    these. They load through the constructor, so every law that a user passes comes here.
    """
    if isinstance(law, list | tuple):
        for each in law:
            restore_pickled_normals(each)
    elif any(kind.__name__ == "_ProbabilityDistribution" for kind in type(law).__mro__):
        restore_pickled_normals(list(vars(law).values()))
        if type(law).__name__ == "StandardNormal" and vars(law).get("_parameters"):
            from scipy.stats import Normal

            law.__class__ = Normal
            law.reset_cache()
