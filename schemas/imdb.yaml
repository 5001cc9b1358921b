# HGB's IMDb (Lv et al., KDD 2021) with the attributes of the Atomic HINs paper. recipes/imdb.yaml says how to get the table.
tables:
  movie:
    source: movies.csv
    key: id
    columns:
      director_name: {type: category, as: director, entity: true}
      actor_1_name: &actor {type: category, as: actor, entity: true}
      actor_2_name: *actor
      actor_3_name: *actor
      plot_keywords:
        - {type: set, sep: "|", as: keyword, entity: true}
        - {type: text, as: word}
      color: &value {type: category, missing: node}
      language: *value
      country: *value
      content_rating: *value
      num_critic_for_reviews: number
      duration: number
      director_facebook_likes: number
      actor_3_facebook_likes: number
      actor_1_facebook_likes: number
      gross: number
      num_voted_users: number
      cast_total_facebook_likes: number
      facenumber_in_poster: number
      num_user_for_reviews: number
      budget: number
      title_year: number
      actor_2_facebook_likes: number
      imdb_score: number
      aspect_ratio: number
      movie_facebook_likes: number
task:
  predict: movie.genres
  sep: "|"
  split: {column: split, unseen: 0}
