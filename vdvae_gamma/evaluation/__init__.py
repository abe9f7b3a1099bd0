"""Runs a model over a data set. Results do not depend on the number of ranks or on the batch size."""
