# The rows needed against the noise columns, for LMNN with a Frobenius penalty and for an l1 penalty.
study: rows_needed
noise: [8, 16, 32, 64, 128, 256]
rows: [4, 6, 8, 16, 32, 64, 128, 256, 512, 1024]
strengths: [0.1, 1, 10]
target: 0.1
repeats: 10
