"""Every stage from Python, on the synthetic shop. It writes into the working folder: python walkthrough.py"""

import csv
from pathlib import Path

import hinctl


def rows_of(table):
    with Path(f"shop/{table}.csv").open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


hinctl.init("shop", example=True)
graph = hinctl.atomize("shop")
print("Nodes:", graph["nodes"])

# A token search, to keep this short. Leave the arguments out for a real one.
search = hinctl.refine(budget=1, tune=0, model="srgcn", settings={"patience": 6})
print("Relations kept:", search["selection"]["edges"])

hinctl.train()
hinctl.distill(plus=True)
for model in ("teacher.model", "student.model"):
    print(f"Test accuracy of {model}: {hinctl.evaluate(model)['metrics']['test']['accuracy']:.3f}")

hinctl.export("student.model", output="student.onnx")
student = hinctl.load("student.onnx")
# A customer is known by their orders and wishes. Those of other customers are ignored.
customer = rows_of("customer")[0]
print("One customer:", student.predict(customer, related={"order": rows_of("order"), "wish": rows_of("wish")}))
