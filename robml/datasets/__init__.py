"""From a table's cells to a Dataset, and from a Dataset to the noisy rows of one split."""
