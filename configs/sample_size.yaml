# The gap between training and true loss, against rows, columns and the cap on d.
study: sample_size
rows: [25, 50, 100, 200, 400]
features: [4, 16, 64]
caps: [1, 4, inf]
noise: [fixed_radius, unit_columns]
repeats: 20
