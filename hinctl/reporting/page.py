"""From findings to one HTML text that needs no other file."""

from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

import hinctl
from hinctl.device import computing
from hinctl.files import replacing
from hinctl.reporting import plots
from hinctl.reporting.diagram import diagram
from hinctl.reporting.findings import Findings
from hinctl.reporting.style import as_image, styled
from hinctl.wording import MODELS, headline_lines, size, with_interval


def write_report(
    output: Path,
    hin: Path,
    refined: Path | None,
    models: dict[str, Path],
    evaluations: dict[str, dict[str, Any]],
    device: str,
    threads: int | None,
) -> Findings:
    """`evaluations` are what `evaluate` gave for each of the `models`, the teacher first."""
    with computing(device, threads) as chosen:
        found = Findings.gathered(hin, refined, models, evaluations, chosen)
    with replacing(output) as draft:
        draft.write_text(page_of(found), encoding="utf-8")
    return found


def page_of(found: Findings) -> str:
    environment = Environment(loader=PackageLoader("hinctl.reporting", "."), autoescape=True, undefined=StrictUndefined)
    environment.filters |= {"size": size, "count": lambda number: f"{number:,.0f}"}
    return environment.get_template("page.html").render(
        found=found,
        target=found.manifest.target,
        images=_images(found),
        models=MODELS,
        headline=headline_lines(found.final) if found.evaluations else [],
        with_interval=with_interval,
        parts=plots.PARTS,
        max_bars=plots.MAX_BARS,
        version=hinctl.__version__,
    )


def _images(found: Findings) -> dict[str, tuple[str, float]]:
    """Each one's URL, and its width in inches."""
    with styled():
        figures = {"schema": diagram(found.manifest, found.selection)}
        if found.evaluations:
            figures |= {"scores": plots.scores(found), "latencies": plots.latencies(found)}
            figures |= {"confusion": plots.confusion(found.final["confusion"])}
            if found.final["cutoffs"]:
                figures["cutoffs"] = plots.cutoffs(found)
            if points := found.final["curves"]:
                figures |= {"calibration": plots.calibration(points), "precision": plots.precision_recall(points)}
        if found.importance:
            figures["columns"] = plots.importance(found.importance, "rise in the student's loss")
        if found.search:
            figures["search"] = plots.search(found.search)
            marks = {"node": "●", "edge": "■"}
            costs = {
                f"{name} {mark}": cost
                for switch, mark in marks.items()
                for name, cost in found.search.costs.get(switch, {}).items()
            }
            if costs:
                figures["parts"] = plots.importance(costs, "rise in the sieve's error")
        if trained := {role: card for role, card in found.cards.items() if card.curve}:
            figures["curves"] = plots.curves(trained)
        return {name: (as_image(figure), figure.get_figwidth()) for name, figure in figures.items()}
