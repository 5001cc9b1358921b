"""Names and figures as the terminal, the summary and the report all spell them."""

MODELS = {"mlp": "plain MLP", "boosting": "gradient boosting"}


def printable(text: str) -> str:
    """Users' names may hold control characters, which a terminal would obey."""
    return "".join(char if char.isprintable() or char == "\n" else repr(char)[1:-1] for char in text)


def size(count: float) -> str:
    return f"{count / 1e6:,.1f} MB" if count >= 1e6 else f"{count / 1e3:.0f} kB"


def some(names: list[str], limit: int) -> str:
    return ", ".join(names[:limit]) + (f" and {len(names) - limit:,} more" if len(names) > limit else "")
