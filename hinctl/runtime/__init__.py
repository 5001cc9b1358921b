"""Predictors: from raw rows to answers. A student is an ONNX network with its feeders, and needs no torch."""
