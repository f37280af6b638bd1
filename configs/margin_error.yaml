# True error minus training margin error, against rows, columns and the cap on d (Verma & Branson's Theorem 3).
study: margin_error
rows: [25, 50, 100, 200, 400]
features: [4, 16, 64]
caps: [1, 2, inf]
margin: 0.25 # their γ = 0.125
repeats: 20
