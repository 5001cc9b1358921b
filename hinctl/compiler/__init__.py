"""From tables and a schema to a `.hin` file. DuckDB does the set work."""
