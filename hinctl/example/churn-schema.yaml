# A synthetic shop. Who will place no order in the next 30 days?
tables:
  customer:
    key: id
    time: joined
    columns: {city: category, joined: date}
  order:
    key: id
    time: placed
    columns: {customer_id: {ref: customer}, total: number}
  complaint:
    key: id
    time: received
    columns: {customer_id: {ref: customer}, topic: category}
task:
  forecast: customer
  over: order
  horizon: 30d
  label: count(*) = 0
  active: 90d
