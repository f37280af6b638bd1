"""The page of a saved model."""
