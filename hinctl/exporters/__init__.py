"""What `export` writes: networks, embeddings, features and graphs for other libraries."""
