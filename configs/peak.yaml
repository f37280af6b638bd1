# LMNN's error against columns ÷ rows, with and without the penalty, on the papers' three tables.
study: peak
datasets: [iris, wine, ionosphere]
shares: [0.5, 1]
ratios: [0.25, 0.5, 0.7, 0.85, 1, 1.2, 1.5, 2, 4]
strength: 1 # the strongest that the paper tries
repeats: 20
