# Ergast's Formula 1 tables (Chris Newell), and RelBench's driver-dnf as a table of examples (Robinson et al., 2024).
tables:
  examples:
    source: driver-dnf.csv
    time: date
    columns: {driverId: {ref: drivers}}
  drivers: {key: driverId, time: none, columns: {dob: date, nationality: category}}
  constructors: {key: constructorId, columns: {}}
  races:
    sql: SELECT raceId, round, date::DATE + coalesce(try_cast(time AS TIME), TIME '00:00') AS started FROM races
    key: raceId
    time: started
    columns: {round: number}
  results:
    time: raceId
    columns:
      raceId: {ref: races}
      driverId: {ref: drivers}
      constructorId: {ref: constructors}
      statusId: category
      grid: number
      position: number
      positionOrder: number
      points: number
      laps: number
      rank: number
  qualifying:
    sql: >-
      SELECT driverId, position, races.date::DATE - 1 + coalesce(try_cast(time AS TIME), TIME '00:00') AS held
      FROM qualifying JOIN races USING (raceId)
    time: held
    columns: {driverId: {ref: drivers}, position: number}
  driver_standings:
    time: raceId
    columns: {raceId: {ref: races}, driverId: {ref: drivers}, points: number, position: number, wins: number}
task:
  predict: examples.label
  known: 30d
  metric: roc_auc
  split: {column: split}
