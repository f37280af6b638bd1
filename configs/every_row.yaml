# What the 90% sets and intervals of --holdout 0 cover, with a rare class, heavy tails and a learner that overfits.
study: every_row
rows: [30, 300, 3000]
repeats: 50
