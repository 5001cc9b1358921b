"""Users' tables: reading and cleaning them in DuckDB, and the typed `Database` that a `.hin` keeps."""
