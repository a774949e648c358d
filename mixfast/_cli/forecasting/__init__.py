"""The stages of `mixfast forecast`: gather the rows, replay each series, and report."""
