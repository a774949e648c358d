"""The rows that `fit`, `predict` and `mixing` take: their order, and which of them are new."""
