"""A problem and a learner, checked against each other and bound together once."""
