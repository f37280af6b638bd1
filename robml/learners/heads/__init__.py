"""Fitting the heads of `robml.predictors` on a learnt space."""
