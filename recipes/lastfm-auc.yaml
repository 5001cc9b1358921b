source: The data is the LastFM folder of the HGB benchmark (Lv et al., KDD 2021; github.com/THUDM/HGB), from HetRec 2011.
import: hgb
schema: ../schemas/lastfm-auc.yaml
seeds: [0, 1, 2]
refine: false
train:
  selection: selections/lastfm.yaml
  model: srgcn,ranker
  set:
    {width: 256, dropout: 0.3, identity_dropout: 0, shared_negatives: 1024, lr: 0.004, epochs: 1000, validate_every: 10, patience: 80}
