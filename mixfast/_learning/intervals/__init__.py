"""Confidence intervals for f_lambda(x), from one run of a learner that averages.

`record` keeps a few snapshots and samples of the run. From those, `batches` gives nearly
independent estimates of f_lambda, with the `hessian` of the `secants` of the loss. `interval`
checks them, and makes Student's interval. docs/reference/intervals.md has the formulas.
"""
