# hinctl run recipe.yaml
tables: .
# A short search, to see it work. Remove this line for the default one.
refine: {budget: 8, tune: 0, model: srgcn}
distill: {plus: true}
gates:
  - {metric: accuracy, split: test, least: 0.7, gap: 0.05, drop: 0.03}
  - {metric: latency_us, most: 10000}
  - {metric: size, most: 5MB}
