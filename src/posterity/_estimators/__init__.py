"""The scikit-learn door: raw columns in, the target's own units out."""
