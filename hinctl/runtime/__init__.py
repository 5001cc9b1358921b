"""A student without its graph: an ONNX network from raw columns, and its feeders. Scoring needs no torch."""
