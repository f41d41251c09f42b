"""Files to frames and back, and the model container. Nothing here uses JAX."""
