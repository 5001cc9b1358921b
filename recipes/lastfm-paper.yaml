# The model of Atomic HINs for LastFM, with its settings. It is a job for a GPU: an epoch is 370 billion operations.
source: The data is the LastFM folder of the HGB benchmark (Lv et al., KDD 2021; github.com/THUDM/HGB), from HetRec 2011.
import: hgb
schema: ../schemas/lastfm-auc.yaml
seeds: [0, 1, 2]
refine: false
train:
  selection: selections/lastfm.yaml
  model: srgcn
  set:
    width: 128
    heads: 8
    output_layers: 0
    link_width: 1024
    end_layers: 3
    end_dropout: 0.2
    identity_dropout: 0
    popularity: "off"
    link_loss: binary
    negatives: one
    negative_power: 0
    lr: 0.000015
    weight_decay: 0.1
    schedule: one_cycle
    warm_up: 50
    averaging: 0
    epochs: 10000
    validate_every: 10
    patience: 1000
distill: false
