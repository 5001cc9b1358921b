# GATNE's Amazon graph (Cen et al., KDD 2019; github.com/THUDM/GATNE), with its split and fixed negatives.
# Each of its two relations is one file with the columns product, other, linked and split.
tables:
  relation_1: &pairs
    edge: [product, other]
    columns:
      product: &product {type: category, as: product}
      other: *product
  relation_2: *pairs
task:
  link: [relation_1, relation_2]
  label: linked
  split: {column: split}
