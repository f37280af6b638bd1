"""Record linkage. `records.py` reads one table or two, and four steps follow, in this order.

1. `candidates.py` finds each record's nearest others, which are the only pairs that are scored.
2. `comparisons.py` turns a pair into numbers, field by field.
3. `classifier.py` learns a `Linker` on those numbers, from labelled pairs or from none; `linker.py` applies it.
4. `links.py` turns probabilities into links, clusters, or the pairs most worth labelling.

`matching.py` joins the steps for `robml match` and `predict --pairs`.
"""
