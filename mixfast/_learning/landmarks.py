"""Gradient descent on centres that are drawn in advance, for data that are all at hand.

With centres Z and K(Z, Z) = L L', the Nystroem features inv(L) K(Z, x) are the coordinates of the
projection of K(x, .) on the centres' span. So linear descent on them is the kernel's, with each
step projected. That is several times faster than a budget that chooses its centres as it goes.
"""

import dataclasses
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mixfast._core import dense
from mixfast._learning.descent import DescentModel
from mixfast._learning.engines.indexes.low_rank import gram_function
from mixfast._learning.kernels.builtin import Linear
from mixfast._learning.learner import KernelLearner
from mixfast._learning.options import RELATIVE_STEPS
from mixfast._learning.schedules import Power
from mixfast._lib.checks import Floats
from mixfast._lib.limits import require_memory
from mixfast._lib.threads import Pool
from mixfast._storage.stored_model import wrapping

# A centre must add this share of the largest K(x, x). Descent would not resolve a smaller one.
_LEAST_RESIDUAL = 1e-6
# The rows whose features are computed at a time, and the most features that are kept for later.
_CHUNK, _MOST_KEPT = 256, 4_000_000


class LandmarkDescent:
    """A run with the options of a new `learner`, which has a budget, on rows that are checked.

    The centres are the first distinct rows in `order`. If `repeats`, rows will be learnt again.
    """

    def __init__(
        self, learner: KernelLearner, rows: Floats, order: NDArray[np.intp], repeats: bool
    ) -> None:
        self._options, self._rows, self._columns = learner._options, rows, learner._columns
        space, most = self._options.space(rows.shape[1]), learner.budget or 0
        chosen = list(dict.fromkeys(order[: 50 * most].tolist()))[:most]
        require_memory(48 * len(chosen) ** 2, f"{len(chosen):,} centres", "Lower the budget")
        self._gram = gram_function(space)
        gram = self._gram(rows[chosen], rows[chosen])
        lower, pivots = dense.cholesky(gram, 0, _LEAST_RESIDUAL * gram.diagonal().max())
        if not len(pivots):
            # The kernel is 0 at every centre, and so is the function.
            lower, pivots = np.ones((1, 1)), np.zeros(1, np.intp)
        self._centres, self._inverse = rows[chosen][pivots], np.eye(len(pivots))
        dense.solve_lower(lower, self._inverse)
        is_kept = repeats and len(rows) * len(pivots) <= _MOST_KEPT
        self._kept = self._features(rows) if is_kept else None
        first, theta, t0 = self._options.schedule(space).gamma
        unused: dict[str, Any] = RELATIVE_STEPS
        self._linear = dataclasses.replace(
            self._options,
            kernel=Linear(),
            gamma=Power(first * t0**theta, theta, t0 - 1),
            domain=None,
            method="spectral",
            budget=None,
            **unused,
        )
        self._model: DescentModel | None = None

    def update(self, places: NDArray[np.intp], y: Floats, sample_weight: Floats | None) -> Floats:
        """Learn the rows at these places, and return the prediction made before each."""
        x = self._features(self._rows[places]) if self._kept is None else self._kept[places]
        self._model = self._model or DescentModel.new(self._linear, x.shape[1], y.shape[1:])
        with Pool(1) as pool:
            return self._model.learn(x, y, pool, sample_weight)

    def learner(self) -> KernelLearner:
        """An ordinary learner that goes on from the end of the run, which must end a batch."""
        assert self._model
        linear = self._model.descent.get_state()
        model = DescentModel.new(self._options, self._rows.shape[1], self._model.output_shape)
        # The linear engine's basis has a constant and padding besides our features.
        basis = self._model.features(np.eye(len(self._centres)))
        weights = dense.product(linear["vectors"], basis.T)
        model.engine.add_terms(self._centres, dense.product(weights, self._inverse))
        state = model.get_state()
        # The features are orthonormal, so the weights give the inner products of the functions.
        a, b = np.split(weights, 2) if self._options.average else (weights, 0 * weights)
        products = np.array([(a * a).sum(), (a * b).sum(), (b * b).sum()])
        state["engine"] |= {"inner_products": products, "peaks": products[::2].copy()}
        state["engine"] |= {k: linear[k] for k in ("n_seen", "scale", "weight", "weight_error")}
        learner = wrapping(KernelLearner, DescentModel.from_state(self._options, state))
        learner._columns = self._columns
        return learner

    def _features(self, x: Floats) -> Floats:
        features = np.zeros((len(x), len(self._centres)))
        for start in range(0, len(x), _CHUNK):
            part = slice(start, start + _CHUNK)
            values = self._gram(x[part], self._centres)
            dense.add_product(features[part], values, self._inverse.T, 1)
        return features
