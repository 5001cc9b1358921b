source: The tables are HeCo's Freebase (Wang et al., KDD 2021; github.com/liun-online/HeCo), with its split of 60 labels a class.
schema: ../schemas/freebase.yaml
seeds: [0, 1, 2, 3, 4]
refine: {seed: 0}
distill: {plus: true}
