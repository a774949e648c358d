"""A regression problem, its quadrature and its regularised solution."""
