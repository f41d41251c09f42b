"""The table network on a CPU, in C. JAX stays the definition; tests hold this to it."""
