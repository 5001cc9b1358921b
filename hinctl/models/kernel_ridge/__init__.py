"""Kernel ridge regression on meta-path features, which the ridge model and the sieve share."""
