"""The ways to hold a function, one module each, and the choice among them."""
