"""The verbs: fit, laplace and prior_check."""
