#!/bin/sh
# The IMDb result of docs/benchmarks.md, for one seed, in the working folder: imdb.sh TABLES [SEED]
#
# TABLES/movies.csv is Chuan Sun's "IMDB 5000" table (movie_metadata.csv), prepared as in the HGB benchmark:
#   1. Drop the rows with no director_name or no actor_1_name. Number the other 4,932 from 0 in a column "id".
#   2. In "genres" keep only Action, Comedy, Drama, Romance and Thriller. 4,573 rows then have a label.
#   3. Order those by numpy.random.RandomState(42).permutation(4573). In a column "split", mark the first 3,202 as test,
#      the next 274 as valid and the last 1,097 as train.
set -eu
seed=${2:-0}
hinctl atomize "$1" --schema "$(dirname "$0")/../schemas/imdb.yaml" -o atomic.hin
hinctl refine --budget 1024 --seed "$seed"
hinctl distill --plus --seed "$seed"
hinctl evaluate teacher.model
hinctl evaluate student.model
