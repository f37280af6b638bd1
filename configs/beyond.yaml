# A certificate from all the rows, by progressive validation, at 0 and 500 noise columns.
dataset: [iris, wine, ionosphere]
noise: {kind: wishart, dims: [0, 500]}
splits: {repeats: 10}
bounds: {only: [progressive, compression, holdout_knn, holdout_verification]}
methods:
  - {name: sparse, algorithm: sparse}
  - {name: auto, algorithm: auto}
