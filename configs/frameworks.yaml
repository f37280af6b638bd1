# Verma & Branson's distance-based learners beside their classifier-based one.
dataset: [wine, ionosphere]
noise: {kind: isotropic, dims: [0, 10, 25, 50, 100]}
# The cap on d is then in the raw columns, where the bounds are computed.
standardize: false
methods:
  - {name: euclidean, algorithm: identity, standardize: true}
  - {name: pairs, algorithm: clipped, standardize: true}
  - {name: pairs_frobenius, algorithm: clipped, standardize: true, tune: {strength: [0.1, 1, 10]}}
  - {name: pairs_srm, algorithm: clipped, regularizer: srm, standardize: true}
  - {name: pairs_capped_raw, algorithm: clipped, max_complexity: 2}
  - {name: triplets, algorithm: clipped, loss: triplet, standardize: true}
  - {name: net_knn, algorithm: net, standardize: true}
  - {name: net, algorithm: net, classifier: own, standardize: true}
