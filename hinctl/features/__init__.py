"""What models read about a row without passing messages: its keys and values, and aggregates along meta-paths."""
