"""What is left of a fit: an embedding and a head, as frozen arrays. They need only NumPy, and can be saved."""
