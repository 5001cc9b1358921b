"""Names and figures as the terminal, the summary and the report all spell them."""

from typing import Any

MODELS = {"ease": "EASE", "mlp": "plain MLP", "boosting": "gradient boosting", "rule": "the one-feature rule"}
HEADLINES = {"test_unseen": "New rows", "test": "Test rows", "valid": "Validation rows"}
FEW_NEW_ROWS = 100


def printable(text: str) -> str:
    """Users' names may hold control characters, which a terminal would obey."""
    return "".join(char if char.isprintable() or char == "\n" else repr(char)[1:-1] for char in text)


def size(count: float) -> str:
    return f"{count / 1e6:,.1f} MB" if count >= 1e6 else f"{count / 1e3:.0f} kB"


def some(names: list[str], limit: int) -> str:
    return ", ".join(names[:limit]) + (f" and {len(names) - limit:,} more" if len(names) > limit else "")


def with_interval(value: float, interval: list[float], signed: bool = False) -> str:
    digits = f"{'+' if signed else ''}{',.3f' if max(map(abs, [value, *interval])) < 100 else ',.1f'}"
    return f"{value:{digits}} ({interval[0]:{digits}} to {interval[1]:{digits}})"


def headline_lines(result: dict[str, Any]) -> list[str]:
    """The score on new rows, its lead over the best baseline, and for a small table a cross-validated one."""
    headline = result["headline"]
    part, metric = headline["part"], headline["metric"]
    figure = with_interval(headline["value"], headline["interval"])
    title = HEADLINES[part].replace("rows", headline.get("unit", "rows"))
    lines = [f"{title}: {metric} {figure}, on {headline['rows']:,} of them. In brackets is a 95% interval."]
    if part == "test_unseen" and headline["rows"] < FEW_NEW_ROWS and not result.get("cutoffs"):
        lines.append(
            "So few say little: see the test rows' score, or keep all of those unseen with atomize --unseen 1."
        )
    if metric in (differences := result.get("differences") or {}).get("metrics", {}).get(part, {}):
        lead = with_interval(differences["metrics"][part][metric], differences["intervals"][part][metric], signed=True)
        name = MODELS.get(differences["baseline"], differences["baseline"])
        lines.append(f"Difference to the best baseline that was scored, {name}: {lead}.")
    if rule := result.get("rule"):
        lines.append(f"The one-feature rule reads {rule['feature']}.")
    if positive := result.get("positive"):
        lines.append(f"Precision, recall and --threshold are about the class {positive!r}.")
    return lines + cross_validated_lines(result, metric)


def cross_validated_lines(result: dict[str, Any], metric: str | None) -> list[str]:
    found = result.get("cross_validated")
    if not found or metric not in found["metrics"]:
        return []
    figure = with_interval(found["metrics"][metric], found["intervals"][metric])
    return [f"The teacher, cross-validated on {found['rows']:,} rows in {found['folds']} folds: {metric} {figure}."]
