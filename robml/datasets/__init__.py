"""From a user's file to a Dataset, and from a Dataset to the noisy rows of one split."""
