"""Cython's own support code, shared by the compiled modules. It has nothing to call."""
