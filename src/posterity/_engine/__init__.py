"""Runs chains as segments: on threads, devices or an executor, with checkpoints."""
