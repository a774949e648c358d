"""Stand-ins for the private classes in a Solution that release 0.1.0 pickled."""

import functools
import operator
from collections.abc import Callable
from typing import Any

from mixfast import kernels
from mixfast._pickle import PickledByPublicName
from mixfast._problem import solution


class Fields:
    """Takes the attributes of an old Setup, Nystrom or Grid."""

    def __getitem__(self, name: str) -> Any:
        return vars(self)[name]


class Row(tuple[Any, ...]):
    """Takes the values of an old Term or Axis."""

    def __new__(cls, *values: Any) -> "Row":
        return super().__new__(cls, values)


class OldSolution(PickledByPublicName):
    """Turns into today's Solution as it loads."""

    def __setstate__(self, old: dict[str, Any]) -> None:
        nystrom = old["_nystrom"]
        setup = nystrom["setup"]
        state = {
            **vars(nystrom),
            "kernel": functools.reduce(operator.add, (_kernel(*term) for term in setup["terms"])),
            "box": (setup["low"], setup["high"]),
            "c_k_squared": setup["c_k_squared"],
            "axes": nystrom["grid"]["axes"],
            "accuracy": old["accuracy"],
            "accuracy_k": old["_accuracy_k"],
        }
        self.__class__ = solution.Solution  # type: ignore[assignment]
        self.__setstate__(state)


def _kernel(
    kind: str, amplitude: float, scales: Any, degree: int, coef0: float, function: Any, c_k: Any
) -> kernels.Kernel:
    makers: dict[str, Callable[[], kernels.Kernel]] = {
        "rbf": lambda: kernels.RBF(scales),
        "matern12": lambda: kernels.Matern(scales, 0.5),
        "matern32": lambda: kernels.Matern(scales, 1.5),
        "matern52": lambda: kernels.Matern(scales, 2.5),
        "sobolev": kernels.Sobolev,
        "polynomial": lambda: kernels.Polynomial(degree, coef0),
        "custom": lambda: kernels.Custom(function, c_k),
    }
    return amplitude * makers[kind]()
