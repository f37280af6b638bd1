# Bellet & Habrard's equivalence, on a learner that generalises and one that memorises.
study: weak_robustness
rows: [25, 50, 100, 200, 400, 800]
test_samples: 200
repeats: 10
