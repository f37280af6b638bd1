# metric-learn's LMNN, ITML and MMC beside our LMNN and ITML, each at its defaults.
dataset: iris
noise: {kind: wishart, dims: [0, 50, 200]}
standardize: false
methods:
  - {name: euclidean, algorithm: identity}
  - {name: lmnn, algorithm: lmnn}
  - {name: itml, algorithm: itml}
  - {name: metric_learn_lmnn, algorithm: metric_learn.LMNN, n_neighbors: 3}
  - {name: metric_learn_itml, algorithm: metric_learn.ITML_Supervised}


  # Its diagonal form: the full one takes minutes a fit among noise columns.
  - {name: metric_learn_mmc, algorithm: metric_learn.MMC_Supervised, diagonal: true}
