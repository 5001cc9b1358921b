source: The data is the LastFM folder of the HGB benchmark (Lv et al., KDD 2021; github.com/THUDM/HGB), from HetRec 2011.
import: hgb
seeds: [0, 1, 2]
refine: false
