"""The estimators' network: curves and look-ups by column, under a small dense network."""
