"""The files that pass between stages, other than the graph: `refined.yaml` and `.model`."""
