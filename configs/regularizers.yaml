# Bellet & Habrard's four norms as noise grows, with pictures of the learned matrices.
dataset: wine
noise: {kind: isotropic, dims: [0, 10, 25, 50]}
matrices: [25]
methods:
  - {name: euclidean, algorithm: identity}
  - {name: frobenius, algorithm: pair, regularizer: frobenius, tune: &grid {strength: [0.01, 0.03, 0.1]}}
  - {name: l1, algorithm: pair, regularizer: l1, tune: *grid}
  - {name: l21, algorithm: pair, regularizer: l21, tune: *grid}
  - {name: trace, algorithm: pair, regularizer: trace, tune: *grid}
