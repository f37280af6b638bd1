# Verma & Branson's Section 5 on Ionosphere: 3-NN error as noise columns are added.
name: ionosphere_noise
dataset: ionosphere
noise: {kind: wishart, dims: [0, 10, 25, 50, 100, 200, 300, 400, 500]}
standardize: false
splits: {repeats: 20, train: 0.7, validation: 0.1, test: 0.2}
k: 3
seed: 0
methods:
  - {name: euclidean, algorithm: identity}
  - {name: lmnn, algorithm: lmnn}
  - name: lmnn_frobenius
    algorithm: lmnn
    regularizer: frobenius
    tune: {strength: [0, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 1]}
  - {name: itml, algorithm: itml}
  - {name: itml_rank_one, algorithm: itml, prior: rank_one}
  - {name: itml_frobenius, algorithm: itml, regularizer: frobenius, tune: {strength: [0, 0.01, 0.1, 1]}}
  # The paper does not say whether it standardises. These three do.
  - {name: euclidean_standardized, algorithm: identity, standardize: true}
  - {name: lmnn_standardized, algorithm: lmnn, standardize: true}
  - name: lmnn_frobenius_standardized
    algorithm: lmnn
    standardize: true
    regularizer: frobenius
    tune: {strength: [0, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 1]}
  # Not in the paper. Standardising is its first step.
  - {name: sparse, algorithm: sparse, standardize: true}
