"""Where a fitted estimator and its rows meet the bounds: measure the inputs, and check the assumptions."""
