"""The public posteriors: thin facades over a belief and its diagnosis."""
