# Verma & Branson's distance-based learners beside their classifier-based one.
dataset: [wine, ionosphere]
noise: {kind: isotropic, dims: [0, 10, 25, 50, 100]}
methods:
  - {name: euclidean, algorithm: identity}
  - {name: pairs, algorithm: clipped}
  - {name: pairs_frobenius, algorithm: clipped, tune: {strength: [0.1, 1, 10]}}
  - {name: pairs_srm, algorithm: clipped, regularizer: srm}
  # Unstandardised, so that the cap on d holds in the raw columns, where the bounds are computed.
  - {name: pairs_capped, algorithm: clipped, max_complexity: 2, standardize: false}
  - {name: triplets, algorithm: clipped, loss: triplet}
  - {name: net_knn, algorithm: net}
  - {name: net, algorithm: net, classifier: own}
