"""The times of a series: their spacing, the seasons that follow from it, and pandas indexes."""
