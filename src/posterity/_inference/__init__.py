"""One file for each method, from a model and data to a belief; and the chain runner."""
