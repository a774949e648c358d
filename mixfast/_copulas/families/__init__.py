"""The built-in families. Each has a law with its formulas, and a public class that names it."""
