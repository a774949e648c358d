"""Numerical methods: integration, stochastic matrices, feature maps."""
