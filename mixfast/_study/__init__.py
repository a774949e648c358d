"""Independent runs of a learner on a problem: here or on an executor, and resumable."""
