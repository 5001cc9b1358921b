"""Graph neural networks, one file each."""
