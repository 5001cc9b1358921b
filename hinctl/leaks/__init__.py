"""Finding columns that give the label away. Only training and validation rows are looked at."""
