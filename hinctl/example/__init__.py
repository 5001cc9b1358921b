"""The example that `hinctl init --example` writes."""
