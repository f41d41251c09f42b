"""One file for each method, from a model and rows to a belief."""
