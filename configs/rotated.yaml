# Signal and noise mixed by a rotation, where a diagonal metric must fail; low-rank learners beside it.
dataset: [iris, wine, ionosphere]
noise: {kind: isotropic, dims: [0, 25, 100, 300], rotate: true}
bounds: false
methods:
  - {name: euclidean, algorithm: identity}
  - {name: sparse, algorithm: sparse}
  - {name: lmnn, algorithm: lmnn}
  - {name: low_rank, algorithm: pair, regularizer: trace, tol: 0.01, tune: {strength: [0.03, 0.1, 0.3]}}
  - {name: auto, algorithm: auto}
