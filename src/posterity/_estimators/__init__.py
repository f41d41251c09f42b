"""Fits of tables: raw columns in, the target's own units out.

Only `base`, `regressor` and `classifier` import scikit-learn.
"""
