"""Kernel recursive least squares."""
