"""The indexes of the adaptive engine: faster forms of a sum of kernels, fitted to its centres."""
