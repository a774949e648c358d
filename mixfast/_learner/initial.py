"""Starting a model from a given f_1."""

from typing import Any

from mixfast._engines.rewriting import interpolated
from mixfast._learner.model import Model
from mixfast._learner.options import Options
from mixfast._lib.arrays import floats, points, require_moderate
from mixfast._lib.checks import Floats
from mixfast._lib.columns import Names, column_names, in_known_order, in_row_order
from mixfast._lib.threads import Pool


def check_terms(initial: Any, dim: int | None, columns: Names) -> tuple[Floats, Floats]:
    if not isinstance(initial, tuple | list) or len(initial) != 2:
        raise TypeError("initial must be a KernelLearner or a pair (centres, coefficients)")
    centres = points("initial's centres", initial[0], dim)
    centres = in_known_order("initial", centres, column_names(initial[0]), columns)
    coefficients = floats(
        "initial's coefficients", in_row_order("coefficients", initial[1], "centres", initial[0])
    )
    if coefficients.shape != (len(centres),):
        raise ValueError(
            f"initial has {len(centres)} centres, so its coefficients must have shape "
            f"({len(centres)},), not {coefficients.shape}"
        )
    require_moderate("initial's coefficients", coefficients)
    return centres, coefficients


def from_terms(options: Options, centres: Floats, coefficients: Floats) -> Model:
    model = Model.new(options, centres.shape[1], len(centres))
    model.check_points("initial's centres", centres)
    with Pool(options.n_threads) as pool:
        model.engine.start_from_terms(centres, coefficients, pool)
    return _started(model)


def from_model(options: Options, source: Model) -> Model:
    """A new model that starts from the function that `source` predicts with."""
    if options.dim not in (None, source.space.dim):
        raise ValueError(
            f"initial has inputs of dimension {source.space.dim}, "
            f"but this learner's have dimension {options.dim}"
        )
    engine = options.engine(source.space.dim)
    if engine.start_as_copy(source.engine):
        return _started(Model(options, engine))
    centres, coefficients = source.engine.terms(engine.space)
    if not options.budget or len(centres) <= options.budget or source.engine.keeps_terms():
        return from_terms(options, centres, coefficients)
    # Dropping fitted terms one by one would undo their cancellation.
    centres, coefficients, missed = interpolated(source.engine, centres, options.budget)
    model = from_terms(options, centres, coefficients)
    state = model.descent.get_state()
    lost = {name: state[name] + missed for name in ("lost", "lost_from_sum")}
    return Model.from_state(options, model.get_state() | {"engine": state | lost})


def _started(model: Model) -> Model:
    """A large f_1 is no sign of divergence."""
    if model.guard:
        with Pool(model.options.n_threads) as pool:
            model.guard.first_norm = model.engine.norm(pool)
    return model
