"""Metric learners as scikit-learn estimators, built from losses, penalties and solvers."""
