"""From tables to a schema, with the evidence for every choice."""
