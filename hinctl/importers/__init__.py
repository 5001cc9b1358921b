"""Graphs in other formats, as tables and a schema."""
