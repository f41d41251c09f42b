"""Tests of fits on rows that they have not seen: splits, scoreboards and stacking."""
