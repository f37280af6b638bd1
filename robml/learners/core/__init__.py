"""What the learners share: their base, their inputs, losses and optimisers, and the fitting of heads."""
