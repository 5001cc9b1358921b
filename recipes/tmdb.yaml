# movies.parquet has the 4,800 movies with exactly one of four genres: id, genre, split (train to 2008, valid to 2011, test
# to 2015), overview_vector (all-MiniLM-L6-v2), and cast, director, keywords and production_companies with "|" between items.
source: The table is from The Movie Database, by way of github.com/snzhong/Movie_Data_Analysis; the recipe lists its columns.
schema: ../schemas/tmdb.yaml
seeds: [0, 1, 2, 3, 4]
refine: {seed: 0}
distill: {plus: true}
