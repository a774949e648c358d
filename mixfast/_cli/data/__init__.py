"""Users' data files: reading a table, turning its rows into samples, and scoring predictions."""
