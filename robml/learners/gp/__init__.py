"""The Gaussian process on binned columns: its bins, its evidence, and its two likelihoods."""
