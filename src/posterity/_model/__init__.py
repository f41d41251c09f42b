"""What is assumed: networks, priors, likelihoods, and the log density that they make."""
