"""Plumbing with no knowledge of kernels or chains: checks, files, limits, threads."""
