# Verma & Branson's claims about LMNN, in their own class of metrics: σ_max = 1.
dataset: [iris, wine, ionosphere]
noise: {dims: [0, 100, 200, 500]}
conventions:
  noise: [wishart]
  standardize: [false, true]
  sigma_max: [1]
  sigma_exact: true
seed: 1
bounds: false
methods:
  - {name: euclidean, algorithm: identity}
  - {name: lmnn, algorithm: lmnn}
  - name: lmnn_frobenius
    algorithm: lmnn
    tune: {strength: [0, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 1]}
