# Verma & Branson's claims, under every convention that their paper leaves open.
dataset: [iris, wine, ionosphere]
noise: {dims: [0, 100, 200, 500]}
conventions:
  noise: [wishart, wishart_unit, isotropic]
  standardize: [false, true]
  sigma_max: [null]
seed: 1 # The rule for a verdict was chosen on the results of seed 0.
bounds: false
methods:
  - {name: euclidean, algorithm: identity}
  - {name: lmnn, algorithm: lmnn}
  - name: lmnn_frobenius
    algorithm: lmnn
    tune: {strength: [0, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 1]}
  - {name: itml, algorithm: itml}
  - {name: itml_rank_one, algorithm: itml, prior: rank_one}
