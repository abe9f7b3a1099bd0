"""Measures on arrays. Nothing here needs torch or knows a model."""
