"""Gradient descent along a Markov chain in a general Hilbert space.

Each function runs ``w_{t+1} = w_t - t^-theta / eta * gradient(w_t, z_t)``, where z_t is the state
of the chain and eta bounds the curvature. `mixfast.bounds.Hilbert` bounds the error.
`descend` also runs general linear stochastic approximation, with any matrices, step sizes of your
own and averaging, which those bounds do not cover.

References
----------
P. Roy and S. Saminger-Platz (2025), Online learning algorithms in Hilbert spaces with beta- and
phi-mixing sequences. Version of 5 March 2025.
"""

from mixfast._theory.hilbert import Constants, constants, descend, descend_with, least_squares

__all__ = ["Constants", "constants", "descend", "descend_with", "least_squares"]
