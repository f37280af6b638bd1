# Certified 3-NN error when rows may move, against the radius: Euclidean, LMNN and WorstCaseMetric.
study: certified_error
datasets: [iris, wine, ionosphere]
radii: [0, 0.1, 0.2, 0.35, 0.5]
repeats: 10
