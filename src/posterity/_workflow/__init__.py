"""The verbs: fit, laplace, compare and stack."""
