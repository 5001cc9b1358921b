# movies.csv is Chuan Sun's "IMDB 5000" table (movie_metadata.csv), prepared as in the HGB benchmark:
#   1. Drop the rows with no director_name or no actor_1_name. Number the other 4,932 from 0 in a column "id".
#   2. In "genres" keep only Action, Comedy, Drama, Romance and Thriller. 4,573 rows then have a label.
#   3. Order those by numpy.random.RandomState(42).permutation(4573). In a column "split", mark the first 3,202 as test,
#      the next 274 as valid and the last 1,097 as train.
source: The table is HGB's IMDb (Lv et al., KDD 2021), from github.com/cynricfu/MAGNN; the recipe says how to prepare it.
schema: ../schemas/imdb.yaml
seeds: [0, 1, 2, 3, 4]
refine: {seed: 0, budget: 1024}
distill: {plus: true}
