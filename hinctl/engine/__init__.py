"""Sparse operators, the choice of device, and the one training loop."""
