# UCI Online Retail (Daqing Chen), as four tables. Which products will a customer buy in the next 30 days?
tables:
  customer: {key: customer_id, columns: {country: category}}
  invoice:
    key: invoice_id
    time: issued
    columns: {customer_id: {ref: customer}, kind: category}
  line:
    time: invoice_id
    columns: {invoice_id: {ref: invoice}, product_id: {ref: product}}
  product: {key: product_id, columns: {description: text}}
task:
  forecast: customer
  over: line
  horizon: 30d
  label: list(product_id) FILTER (WHERE invoice.kind = 'sale')
  active: 180d
  metric: map_at_10
  split: {time: ["2011-10-09", "2011-11-08"]}
