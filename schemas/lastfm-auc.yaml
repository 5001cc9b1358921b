# HGB's LastFM as `hinctl import hgb` writes it, with models chosen as in the paper: by ROC-AUC on two-hop negatives.
tables:
  user:
    source: user.parquet
    key: id
    columns:
      hgb_id: ignore
  artist:
    source: artist.parquet
    key: id
    columns:
      hgb_id: ignore
  tag:
    source: tag.parquet
    key: id
    columns:
      hgb_id: ignore
  "user-artist":
    source: user_artist.parquet
    edge: [source, target]
    columns:
      source: {ref: user}
      target: {ref: artist}
  "user-user":
    source: user_user.parquet
    edge: [source, target]
    columns:
      source: {ref: user}
      target: {ref: user}
  "artist-tag":
    source: artist_tag.parquet
    edge: [source, target]
    columns:
      source: {ref: artist}
      target: {ref: tag}
task:
  link: ["user-artist"]
  label: label
  negatives: two_hop
  metric: roc_auc
  split: {column: split}
