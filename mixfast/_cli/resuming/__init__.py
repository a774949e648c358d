"""What `fit --resume` and `forecast --resume` share: their flags, and overlaps without times."""
