source: The tables are 13 of Ergast's Formula 1 files (Chris Newell), as in github.com/emilia-popovici/f1Predict.
target: drivers.nationality
seeds: [0, 1, 2]
refine: {seed: 0}
distill: {plus: true}
