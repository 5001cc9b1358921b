# nycflights13 (Hadley Wickham, CC0). Will a flight leave over 15 minutes late? Asked at its scheduled departure.
tables:
  flights:
    sql: SELECT *, time_hour + to_minutes(minute) AS scheduled FROM flights
    time: scheduled
    columns:
      carrier: {ref: airlines}
      tailnum: {ref: planes, dangling: keep}
      origin: {ref: airports}
      dest: {ref: airports, dangling: keep}
      flight: {type: category, entity: true}
      sched_dep_time: number
      sched_arr_time: number
      distance: number
      dep_delay: {type: number, known: 1h}
  airlines: {key: carrier, columns: {}}
  planes: {key: tailnum, columns: {year: number, seats: number, manufacturer: category}}
  airports: {key: faa, columns: {lat: number, lon: number}}
  weather:
    time: time_hour
    columns:
      origin: {ref: airports}
      temp: number
      humid: number
      wind_speed: number
      wind_gust: number
      precip: number
      pressure: number
      visib: number
task:
  predict: flights.dep_delay > 15
  known: 1h
  metric: roc_auc
  split: {time: ["2013-09-01", "2013-11-01"]}
