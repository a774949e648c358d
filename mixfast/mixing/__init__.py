"""How fast a Markov chain forgets: its beta- and phi-mixing coefficients, and bounds on them."""

from mixfast.mixing._coefficients import beta, phi
from mixfast.mixing._envelope import Envelope, envelope
from mixfast.mixing._estimate import Estimate, estimate

__all__ = ["Envelope", "Estimate", "beta", "envelope", "estimate", "phi"]

# Pickles then name this module, whatever becomes of the private ones.
for _name in __all__:
    globals()[_name].__module__ = __name__
