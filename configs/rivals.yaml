# SparseMetric beside what a practitioner would try instead.
dataset: [iris, wine, ionosphere]
noise: {kind: wishart, dims: [0, 50, 500]}
bounds: false
methods:
  - {name: euclidean, algorithm: identity}
  - {name: sparse, algorithm: sparse}
  - {name: sparse_refined, algorithm: sparse, refine: true}
  - {name: evidence, algorithm: evidence, classifier: auto}
  - {name: nca, algorithm: sklearn.neighbors.NeighborhoodComponentsAnalysis}
  - {name: select_k_best, algorithm: sklearn.feature_selection.SelectKBest, tune: {k: [20, 10, 4, 2]}}
  - {name: random_forest, algorithm: sklearn.ensemble.RandomForestClassifier}
