# hinctl run recipe.yaml
tables: .
# Remove this line to search the paths and windows too.
refine: false
gates:
  - {metric: roc_auc, split: test, least: 0.7}
