"""A page about runs, and their curves for TensorBoard. Both come from the logs."""
