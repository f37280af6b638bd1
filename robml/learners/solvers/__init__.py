"""Optimisers. Each returns a `Solution`."""
