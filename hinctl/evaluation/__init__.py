"""Scoring a stored model on held-out rows, beside baselines."""
