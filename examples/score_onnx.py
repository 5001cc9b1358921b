"""Score two customers of the example shop with ONNX Runtime and NumPy alone: python score_onnx.py student.onnx"""

import json
import sys

import numpy as np
import onnxruntime

session = onnxruntime.InferenceSession(sys.argv[1])
classes = json.loads(session.get_modelmeta().custom_metadata_map["hinctl"])["card"]["classes"]

# 'hinctl inspect student.onnx' lists the inputs. A missing text is empty, and a missing number is NaN.
columns = {
    "city": ["Cork", ""],
    "age": [34, np.nan],
    "joined": ["2023-04-01", "2024-11-20"],
    # A related table's rows are lists of their own. Its key to a customer is that customer's place above, from 0.
    "order.customer_id": [0, 0, 1, 1, 1],
    "order.product_id": ["P0000", "P0004", "P0003", "P0007", "P0011"],
    "order.quantity": [1, 2, 1, 1, 3],
    "order.placed": ["2024-01-05", "2024-02-11", "2024-12-01", "2024-12-01", "2024-12-24"],
    "wish.customer_id": [],
    "wish.product_id": [],
    "wish.priority": [],
}
types = {"tensor(string)": object, "tensor(double)": np.float64, "tensor(int64)": np.int64}
feed = {each.name: np.array(columns[each.name], types[each.type]) for each in session.get_inputs()}

for hobby, chances in zip(*session.run(["prediction", "probabilities"], feed), strict=True):
    print(hobby, *(f"{name}={chance:.2f}" for name, chance in zip(classes, chances, strict=True)))
