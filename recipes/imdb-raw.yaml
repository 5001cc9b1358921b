source: The folder holds movie_metadata.csv, Chuan Sun's "IMDB 5000" table as published (github.com/cynricfu/MAGNN).
target: movie_metadata.imdb_score
seeds: [0, 1, 2]
refine: {seed: 0}
