"""What all plots share: colours, labels, and the way into the page."""

import base64
import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import matplotlib
from matplotlib.figure import Figure

from hinctl.wording import printable

INK, MUTED, FAINT, BLUE, ORANGE = "#1f2933", "#7b8794", "#dfe3e8", "#1f6fb2", "#d9730d"
COLOURS = {"student": BLUE, "teacher": ORANGE, "mlp": "#8465b5", "boosting": "#2f8f5b"}
SETTINGS: Any = {
    # A dollar in a user's name is no formula, and the browser draws letters that matplotlib's font lacks.
    "text.parse_math": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "hinctl",
    "font.family": "sans-serif",
    "font.sans-serif": ["DejaVu Sans", "Verdana"],
    "font.size": 9,
    "text.color": INK,
    "axes.edgecolor": MUTED,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlesize": 10,
    "axes.titlelocation": "left",
    "axes.axisbelow": True,
    "grid.color": FAINT,
    "legend.frameon": False,
}


@contextmanager
def styled() -> Iterator[None]:
    with matplotlib.rc_context({**matplotlib.rcParamsDefault, **SETTINGS, "backend": "svg"}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        yield


def panels(count: int, width: float, height: float, **options: Any) -> tuple[Figure, Any]:
    figure = Figure((width, height), layout="constrained")
    return figure, figure.subplots(1, count, squeeze=False, **options)[0]


def label(name: str, max_length: int = 44) -> str:
    text = printable(name).replace("\n", " ")
    return text if len(text) <= max_length else f"{text[: max_length // 2]}…{text[1 - max_length // 2 :]}"


def as_image(figure: Figure) -> str:
    """A data URL. In an image, no text of the user's can act as markup."""
    svg = io.BytesIO()
    figure.savefig(svg, format="svg", metadata=dict.fromkeys(("Date", "Creator", "Type", "Format")))
    return "data:image/svg+xml;base64," + base64.b64encode(svg.getvalue()).decode()
