"""The YAML files that users write: their models, and a loader with exact messages."""
