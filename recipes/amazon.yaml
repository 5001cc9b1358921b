source: The tables are GATNE's Amazon graph (Cen et al., KDD 2019; github.com/THUDM/GATNE); the schema lists their columns.
schema: ../schemas/amazon.yaml
seeds: [0, 1, 2]
refine: false
