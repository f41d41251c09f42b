"""The curvature of a log likelihood in the weights: operators, and structures to hold it."""
