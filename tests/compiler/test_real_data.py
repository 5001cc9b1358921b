import hinctl


def test_imdb_has_the_published_counts(data, tmp_path):
    result = hinctl.atomize(data / "imdb", output=tmp_path / "imdb.hin")
    types = ("director", "actor", "keyword", "word")
    assert [result["nodes"][name] for name in ("movie", *types)] == [4932, 2393, 6124, 7971, 3341]
    assert [result["edges"][f"movie->{name}"] for name in types] == [4932, 14779, 23610, 31335]
    assert [result["nodes"][f"movie.{name}"] for name in ("color", "language", "country", "content_rating")] == [
        3,
        48,
        65,
        16,
    ]
    assert result["split"] == {"train": 1097, "valid": 274, "test": 3202, "unseen": 0}
