"""The times in a table: finding their column, reading them, and writing them."""
