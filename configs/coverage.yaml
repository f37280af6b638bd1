# How often each bound fails over independent draws, beside one that is too tight on purpose.
study: coverage
draws: 1000
rows: 200
test_rows: 60
delta: 0.05
