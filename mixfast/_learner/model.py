"""An engine together with what it was built from."""

import dataclasses
import warnings
from typing import Any

import numpy as np

from mixfast._core.engine import Engine, first_row_outside
from mixfast._engines import driving as _engines
from mixfast._engines import state as _state
from mixfast._engines.basis import Basis
from mixfast._engines.settings import Settings, Setup
from mixfast._learner.forewarn import Notice, notice_for
from mixfast._lib.archive import require
from mixfast._lib.checks import Floats, count, require_moderate


@dataclasses.dataclass(slots=True)
class Model:
    """What a learner has once it knows the dimension of its inputs."""

    setup: Setup
    choice: _engines.Choice
    engine: Engine
    notice: Notice

    @classmethod
    def new(cls, settings: Settings, dim: int, choice: _engines.Choice | None = None) -> "Model":
        setup = settings.setup(dim)
        choice = choice or _engines.choose(setup, settings.method)
        engine = _engines.build(setup, choice)
        return cls(setup, choice, engine, notice_for(setup, engine, settings.method))

    def check_points(self, name: str, x: Floats) -> None:
        low, high = self.setup.low, self.setup.high
        row = first_row_outside(x, low, high)
        if row < 0:
            return
        require_moderate(name, x[: row + 1])
        axis = int(np.argmax((x[row] < low) | (x[row] > high)))
        column = f" in column {axis}" if len(low) > 1 else ""
        raise ValueError(
            f"row {row} of {name} holds {x[row, axis]}{column}, outside the domain "
            f"[{low[axis]}, {high[axis]}]; widen the domain or clip the inputs"
        )

    def warn_if_due(self, n_seen: int, stacklevel: int) -> None:
        if n_seen >= self.notice.n_seen:
            message, self.notice = self.notice.message, Notice()
            warnings.warn(message, RuntimeWarning, stacklevel=stacklevel + 1)

    def copy(self) -> "Model":
        engine = _engines.build(self.setup, self.choice)
        engine.set_state(self.engine.get_state())
        return dataclasses.replace(self, engine=engine)

    def get_state(self) -> dict[str, Any]:
        # The basis is stored, not derived again, so that a later release continues the same run.
        return {
            "dim": self.setup.dim,
            "method": self.choice.method,
            "basis": self.choice.basis and self.choice.basis.describe(),
            "engine": self.engine.get_state(),
        }

    @classmethod
    def from_state(cls, settings: Settings, state: dict[str, Any]) -> "Model":
        dim, method = count("dim", state["dim"], 1, 10**7), state["method"]
        require(settings.dim in (None, dim), "the dimension of the kernel and the domain")
        setup = settings.setup(dim)
        fits = {
            "direct": True,
            "tree": not (setup.budget or _engines.obstacle_to_tree(setup)),
            "spectral": not setup.budget
            and setup.has_domain
            and all(t.smooth for t in setup.terms),
        }
        require(fits.get(method) and settings.method in ("auto", method), "a fitting engine")
        basis = Basis.from_description(state["basis"]) if method == "spectral" else None
        if basis is not None:
            _state.check_basis(basis, setup)
        _state.check_engine(state["engine"], setup, method, basis)
        model = cls.new(settings, dim, _engines.Choice(method, basis))
        model.engine.set_state(state["engine"])
        if model.engine.n_seen >= model.notice.n_seen:
            model.notice = Notice()
        return model
