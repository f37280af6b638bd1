# How often empirical risk minimisation fails on the distribution of Verma & Branson's lower bound.
study: lower_bound
features: [15, 63, 255]
pairs_per_vertex: [1, 2, 4, 8, 16, 32, 64, 128]
rules: [fixed, shrinking]
bias: 0.5
epsilon: 0.015
repeats: 100
