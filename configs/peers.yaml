# metric-learn's LMNN and ITML beside ours, each at its defaults.
dataset: iris
noise: {kind: wishart, dims: [0, 50, 200]}
standardize: false
methods:
  - {name: euclidean, algorithm: identity}
  - {name: lmnn, algorithm: lmnn}
  - {name: itml, algorithm: itml}
  - {name: metric_learn_lmnn, algorithm: metric_learn.LMNN, n_neighbors: 3}
  - {name: metric_learn_itml, algorithm: metric_learn.ITML_Supervised}
