"""Whether to trust a fit: mixing in function space, checks against the data, and the verdict."""
