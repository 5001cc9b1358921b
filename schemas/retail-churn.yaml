# UCI Online Retail (Daqing Chen), as four tables. Who will have no invoice in the next 30 days?
tables:
  customer: {key: customer_id, columns: {country: category}}
  invoice:
    key: invoice_id
    time: issued
    columns: {customer_id: {ref: customer}, kind: category}
  line:
    time: invoice_id
    columns: {invoice_id: {ref: invoice}, product_id: {ref: product}, quantity: number, price: number}
  product: {key: product_id, columns: {}}
task:
  forecast: customer
  over: invoice
  horizon: 30d
  label: count(*) = 0
  active: 180d
  split: {time: ["2011-10-09", "2011-11-08"]}
