"""The default model. Read it in this order.

1. `plan.py` names the members that a table gets, from its shape.
2. `members.py` has each member, and the fallback for tables that the Gaussian process cannot take.
3. `mixing.py` has the one rule that mixes the members, on their out-of-fold answers.
4. `metric.py` does those three steps, as the learner `DefaultMetric`.
5. `estimators.py` has `MetricClassifier` and `MetricRegressor`, and the fit that they share with `robml.fit`.
"""
