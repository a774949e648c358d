"""The beta- and phi-mixing coefficients of Markov chains, bounds on them, and estimates."""

from mixfast.mixing._coefficients import beta, phi
from mixfast.mixing._envelope import Envelope, envelope
from mixfast.mixing._estimate import Estimate, estimate

__all__ = ["Envelope", "Estimate", "beta", "envelope", "estimate", "phi"]
