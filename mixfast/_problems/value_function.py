"""The value function of a Markov reward process, from which policy evaluation measures errors.

For finite chains it solves a linear system. For a copula chain, see value_mesh.py.
"""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from mixfast._core.dense import dots
from mixfast._dependence.chains.base import MarkovChain, chain_source_of
from mixfast._dependence.chains.copula_chain import CopulaChainSource
from mixfast._dependence.chains.finite_chain import FiniteChain, FiniteChainSource, state_labels
from mixfast._dependence.processes.functions import InputFunction
from mixfast._lib.arrays import floats, points, require_moderate
from mixfast._lib.checks import Floats, real
from mixfast._lib.columns import in_state_order, index_names
from mixfast._lib.limits import require_memory, require_time_to_simulate
from mixfast._lib.text import briefly, described
from mixfast._numerics import markov
from mixfast._numerics.quadrature import product_of_rows
from mixfast._pickle import PickledByPublicName
from mixfast._problems.value_mesh import MeshValues

MOST_IN_TABLE = 2**18


class ValueFunction(PickledByPublicName):
    """The expected discounted sum of rewards: ``V(x) = reward(x) + discount * E[V(x') | x]``.

    It is the `target` of `Problem.policy_evaluation`, and is solved for at its first use.

    Parameters
    ----------
    chain, reward, discount
        As for `Problem.policy_evaluation`. They are also attributes.

    Examples
    --------
    >>> import mixfast as mf
    >>> chain = mf.FiniteChain([[0.5, 0.5], [0.0, 1.0]], values=[10, 20])
    >>> mf.ValueFunction(chain, reward=[1, 0], discount=0.4)([10, 20])
    array([1.25, 0.  ])
    """

    def __init__(self, chain: Any, reward: Any, discount: float) -> None:
        self._chain = chain = tuple(chain) if isinstance(chain, list) else chain
        self._discount = real("discount", discount, 0, 1, open_high=True)
        chains = chain if isinstance(chain, tuple) else (chain,)
        kind = FiniteChain if len(chains) > 1 else MarkovChain
        if not (chains and all(isinstance(each, kind) for each in chains)):
            raise ValueError(
                "the value function can be found for one CopulaChain, or for finite chains, but "
                f"not for {briefly(chain)}. If you know it, give it to Problem.from_pairs as the "
                "target, with the reward and the next state as y"
            )
        self._sources: list[Any] = [chain_source_of(each) for each in chains]
        self._dim = sum(each.dim for each in self._sources)
        self._reward = reward if callable(reward) else _rewards_by_state(chain, reward)

    @property
    def chain(self) -> Any:
        """The chain, or a tuple of them."""
        return self._chain

    @property
    def reward(self) -> Any:
        """The reward: a function, or an array with that of each state."""
        return self._reward

    @property
    def discount(self) -> float:
        """The factor on the next state's value."""
        return self._discount

    @property
    def accuracy(self) -> float:
        """An estimate of the error in L2 of the stationary law. It is 0 for finite chains."""
        return self._solved.accuracy

    def __call__(self, x: ArrayLike) -> Floats:
        """Evaluate the value function.

        Parameters
        ----------
        x : float or array_like of shape (n,) or (n, d)
            The inputs. Those of a finite chain must be among its `values`.

        Returns
        -------
        float or ndarray of shape (n,)
            The values, or one number for one number.
        """
        given = floats("x", x)
        require_moderate("x", rows := points("x", np.atleast_1d(given), self._dim))
        values = self._solved(rows)
        return values if given.ndim else values[0]

    def __repr__(self) -> str:
        return f"ValueFunction(reward={described(self.reward)}, discount={self.discount})"

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.chain, self.reward, self.discount)

    @functools.cached_property
    def _solved(self) -> "MeshValues | _ByState":
        reward, sources = reward_of(self), self._sources
        if isinstance(sources[0], CopulaChainSource):
            return MeshValues(sources[0], reward, self.discount)
        n = math.prod(len(each.rows) for each in sources)
        task, remedy = f"Finding the value function of {n:,} states", "Use fewer states"
        require_memory(24.0 * n * n, task, remedy)
        require_time_to_simulate(3e-11 * n**3, task, remedy)
        matrix = functools.reduce(np.kron, [each.chain.P for each in sources])
        values = markov.discounted_sums(matrix, self.discount, reward(_states_of(sources)))
        return _ByState("value", _states_of(sources), values)


def reward_of(values: ValueFunction) -> InputFunction:
    """The reward as a checked function of the inputs."""
    if callable(values.reward):
        takes_rows = isinstance(values.chain, tuple) or values._dim > 1
        return InputFunction(values.reward, "reward", takes_rows)
    by_state: Callable[..., Floats] = _ByState("reward", _states_of(values._sources), values.reward)
    return InputFunction(by_state, "reward", True)


def _states_of(sources: Sequence[FiniteChainSource]) -> Floats:
    return product_of_rows([each.rows for each in sources])


def _rewards_by_state(chain: Any, reward: Any) -> Floats:
    if not (isinstance(chain, FiniteChain) and np.shape(reward) == (len(chain.P),)):
        raise TypeError(
            "reward must be a function of an array, or for one FiniteChain an array with a number "
            f"for each state; not {briefly(reward)}"
        )
    require_moderate("reward", rewards := np.array(floats("reward", reward)))
    rewards = in_state_order("reward", rewards, index_names(reward), state_labels(chain))
    rewards.flags.writeable = False
    return rewards


class _ByState:
    """A function of the inputs of finitely many states, given each state's number."""

    accuracy = 0.0

    def __init__(self, name: str, rows: Floats, numbers: Floats) -> None:
        self._rows, self._numbers, self._sizes = rows, numbers, np.abs(rows).max(axis=0)
        # A projection in a random direction tells the rows apart.
        weights = 1 + np.random.Generator(np.random.PCG64(0)).random(rows.shape[1])
        self._direction = weights / np.maximum(self._sizes, 1e-200)
        keys, self._firsts = np.unique(dots(rows, self._direction), return_index=True)
        self._edges = (keys[1:] + keys[:-1]) / 2
        # Where the keys lie far enough apart, a table on an even grid replaces the search.
        self._start, self._step, self._table = keys[0], np.diff(keys).min(initial=1) / 3, None
        if keys[-1] - keys[0] < MOST_IN_TABLE * self._step:
            grid = np.arange(keys[0], keys[-1] + self._step, self._step)
            self._table = self._firsts.take(self._edges.searchsorted(grid))
        gaps = np.abs(numbers - self(rows))
        if gaps.max() > 1e-9 * np.abs(numbers).max():
            first, second = self._nearest(rows)[gaps.argmax()], gaps.argmax()
            raise ValueError(
                f"states {first} and {second} have the same input {rows[first]}, but the {name}s "
                f"{numbers[first]:.6g} and {numbers[second]:.6g}, so the {name} is no function of "
                "the input. Give the states distinct values, and let the kernel merge them"
            )

    def __call__(self, x: Floats) -> Floats:
        found = self._rows.take(states := self._nearest(x), axis=0)
        if (found != x).any() and (is_far := np.abs(found - x) > 1e-12 * self._sizes).any():
            raise ValueError(f"no state of the chain has the input {x[is_far.any(axis=1)][0]}")
        return self._numbers.take(states)

    def _nearest(self, x: Floats) -> NDArray[np.intp]:
        keys = dots(x, self._direction)
        if self._table is None:
            return self._firsts.take(self._edges.searchsorted(keys))
        places = ((keys - self._start) / self._step).clip(0, len(self._table) - 1)
        return self._table.take(places.astype(np.intp))
