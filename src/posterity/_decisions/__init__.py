"""Questions put to a fit: what matters, what a change would do, and what to try next."""
