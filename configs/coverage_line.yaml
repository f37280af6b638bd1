# Coverage where Verma & Branson's bounds say something: one column, and 4,000 rows.
study: coverage
population: line
support: 40
rows: 4000
draws: 300
shrink: [dimension]
shrink_to: 0.002
