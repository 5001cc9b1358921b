# Movies' genres, where every test movie is new. recipes/tmdb.yaml describes the table.
tables:
  movie:
    source: movies.parquet
    key: id
    columns:
      overview_vector: vector
      cast: {type: set, sep: "|", as: actor, entity: true}
      director: {type: set, sep: "|", as: director, entity: true}
      keywords: {type: set, sep: "|", as: keyword}
      production_companies: {type: set, sep: "|", as: studio}
task:
  predict: movie.genre
  split: {column: split, unseen: 1}
