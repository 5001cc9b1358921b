source: The data is ACM.zip of the HGB benchmark (Lv et al., KDD 2021; github.com/THUDM/HGB).
import: hgb
seeds: [0, 1, 2, 3, 4]
refine: {seed: 0}
distill: {plus: true}
