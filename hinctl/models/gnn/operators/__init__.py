"""Sparse products, attention and dropout, on a CPU or a GPU."""
