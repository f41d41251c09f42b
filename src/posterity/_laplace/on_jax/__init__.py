"""Networks written in JAX: functions, Flax, Equinox and the built-in ones."""
