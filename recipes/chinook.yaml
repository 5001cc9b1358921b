source: The folder holds Chinook_Sqlite.sqlite (Luis Rocha, MIT licence; github.com/lerocha/chinook-database).
target: Track.GenreId
seeds: [0, 1, 2]
refine: {seed: 0}
distill: {plus: true}
