"""What is learned about the weights: draws, a Gaussian, or a mixture of those."""
