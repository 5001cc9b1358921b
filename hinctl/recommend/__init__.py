"""Ranking a source's targets: closed-form signals, the candidates that they propose, and towers of embeddings."""
