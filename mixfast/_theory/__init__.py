"""What theory says about an experiment: expected errors and bounds."""
