# HeCo's Freebase (Wang et al., KDD 2021): movie.csv has id, genre and split, and each other file has two ids.
tables:
  movie: {key: id, columns: {}}
  movie_actor:
    edge: [movie_id, actor_id]
    columns: {movie_id: {ref: movie}, actor_id: {type: category, as: actor}}
  movie_director:
    edge: [movie_id, director_id]
    columns: {movie_id: {ref: movie}, director_id: {type: category, as: director}}
  movie_writer:
    edge: [movie_id, writer_id]
    columns: {movie_id: {ref: movie}, writer_id: {type: category, as: writer}}
task:
  predict: movie.genre
  kind: classify
  split: {column: split, unseen: 0}
