# A synthetic shop. The task is each customer's hobby.
tables:
  customer:
    key: id
    columns:
      city: category
      age: number
      joined: date
  product:
    key: id
    columns:
      name: {type: text, as: word}
      brand: {type: category, as: brand, entity: true}
      tags: {type: set, sep: "|", as: tag}
      price: number
  order:
    key: id
    columns:
      customer_id: {ref: customer}
      product_id: {ref: product}
      quantity: number
      placed: date
  wish:
    edge: [customer_id, product_id]
    weight: priority
    columns:
      customer_id: {ref: customer}
      product_id: {ref: product}
task:
  predict: customer.hobby
