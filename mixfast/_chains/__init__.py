"""Markov chains: their classes, marginals and sampling."""
