# HG2M's graph of the same table as tmdb.yaml: an overview's vector, cast and director. It is transductive.
tables:
  movie:
    source: movies.parquet
    key: id
    columns:
      overview_vector: vector
      cast: {type: set, sep: "|", as: actor, entity: true}
      director: {type: set, sep: "|", as: director, entity: true}
task:
  predict: movie.genre
  split: {column: split, unseen: 0}
