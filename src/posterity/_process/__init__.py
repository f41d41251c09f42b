"""A Gaussian process on a table, held as random Fourier features. It needs only NumPy and SciPy."""
