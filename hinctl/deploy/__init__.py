"""A student without its graph: as an ONNX network from raw columns, and the ways to feed one. Scoring needs no torch."""
