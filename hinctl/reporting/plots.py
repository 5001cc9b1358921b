"""The report's plots, one function each."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, MaxNLocator, NullFormatter, PercentFormatter

from hinctl.artifacts.card import Card
from hinctl.artifacts.refined import SearchRecord
from hinctl.reporting.findings import Findings
from hinctl.reporting.style import BLUE, COLOURS, FAINT, INK, MUTED, ORANGE, label, panels
from hinctl.wording import MODELS

WIDE, HALF, MAX_BARS = 10.0, 5.0, 20
PARTS = {"valid": "validation", "test": "test", "test_seen": "test, seen", "test_unseen": "test, unseen"}


def scores(found: Findings) -> Figure:
    rows = found.final["rows"]
    names = list(found.standings)
    parts = [part for part in rows if part != "test" or "test_unseen" not in rows]
    figure, axes = panels(len(parts), WIDE, 0.9 + 0.32 * len(names), sharex=True, sharey=True)
    for panel, part in zip(axes, parts, strict=True):
        values = np.array([found.standings[name]["metrics"][part].get(found.metric, np.nan) for name in names])
        intervals = [found.standings[name].get("intervals", {}).get(part, {}).get(found.metric) for name in names]
        ends = np.array([interval or [value, value] for interval, value in zip(intervals, values, strict=True)])
        bars = panel.barh(
            [MODELS.get(name, name) for name in names],
            values,
            xerr=np.abs(ends.T - values),
            color=[COLOURS.get(name, FAINT) for name in names],
            ecolor=INK,
        )
        panel.bar_label(bars, fmt="{:.4g}" if found.is_error else "{:.3f}", padding=3)
        panel.set(title=f"{PARTS[part]} ({rows[part]:,})", xlabel=_axis(found), xmargin=0.2)
    axes[0].invert_yaxis()
    return figure


def latencies(found: Findings) -> Figure:
    figure, (panel,) = panels(1, HALF, 4.0)
    part = found.final["headline"]["part"]
    for name, standing in found.standings.items():
        score = standing["metrics"][part][found.metric]
        if "latency_us" in standing:
            panel.scatter(standing["latency_us"], score, s=70, color=COLOURS[name], label=MODELS.get(name, name))
        else:
            panel.axhline(score, color=MUTED, linestyle=":", label=name)
    panel.set(xscale="log", xlabel="µs for five rows", ylabel=f"{_axis(found)}: {PARTS[part]}")
    panel.xaxis.set(major_formatter=FuncFormatter(lambda value, _: f"{value:,.0f}"), minor_formatter=NullFormatter())
    times = [standing["latency_us"] for standing in found.standings.values() if "latency_us" in standing]
    panel.set_xlim(10 ** np.floor(np.log10(min(times) / 1.3)), 10 ** np.ceil(np.log10(max(times) * 1.3)))
    panel.margins(y=0.1)
    panel.grid()
    figure.legend(loc="outside upper center", ncols=3, handletextpad=0.3, columnspacing=1)
    return figure


def cutoffs(found: Findings) -> Figure:
    figure, (panel,) = panels(1, WIDE, 3.4)
    periods = found.final["cutoffs"]
    lines = {role: [period["model"] for period in of_role["cutoffs"]] for role, of_role in found.evaluations.items()}
    if found.final["rule"]:
        lines["rule"] = [period["rule"] for period in periods]
    for name, values in lines.items():
        panel.plot(np.array(values, float), marker="o", color=COLOURS.get(name, MUTED), label=MODELS.get(name, name))
    if (test_start := sum(period["part"] == "valid" for period in periods)) < len(periods):
        panel.axvline(test_start - 0.5, color=INK, linestyle=":", label="test begins")
    panel.set_xticks(range(len(periods)), [period["cutoff"] for period in periods], rotation=30, ha="right")
    panel.set(ylabel=_axis(found), xlim=(-0.5, len(periods) - 0.5))
    figure.legend(loc="outside upper center", ncols=4)
    return figure


def calibration(points: dict[str, Any]) -> Figure:
    figure, (panel,) = panels(1, HALF, 3.6)
    top = 1.05 * max(*points["predicted"], *points["observed"])
    panel.plot([0, top], [0, top], color=MUTED, linestyle=":")
    panel.plot(points["predicted"], points["observed"], color=BLUE, marker="o", markersize=4)
    panel.set(xlabel="predicted probability", ylabel="share that came true", xlim=(0, top), ylim=(0, top))
    panel.grid()
    return figure


def precision_recall(points: dict[str, Any]) -> Figure:
    figure, (panel,) = panels(1, HALF, 3.6)
    panel.axhline(points["share"], color=MUTED, linestyle=":")
    panel.step([0, *points["recall"]], [points["precision"][0], *points["precision"]], where="pre", color=BLUE)
    panel.set(xlabel="recall", ylabel="precision", xlim=(0, 1), ylim=(0, 1.03))
    panel.grid()
    return figure


def confusion(table: dict[str, Any]) -> Figure:
    counts = np.array(table["counts"], np.int64).reshape(len(table["rows"]), len(table["columns"]))
    height, width = counts.shape
    figure, (panel,) = panels(1, max(HALF, 2.2 + 0.36 * width), max(2.6, 1.9 + 0.28 * height))
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    panel.pcolormesh(np.arange(width), np.arange(height), shares, cmap="Blues", vmin=0, vmax=1, shading="nearest")
    for row, column in zip(*counts.nonzero(), strict=True):
        colour = "white" if shares[row, column] > 0.55 else INK
        panel.text(column, row, f"{counts[row, column]:,}", ha="center", va="center", color=colour, size=8)
    panel.set_xticks(
        range(width), [label(name, 20) for name in table["columns"]], rotation=40, ha="right", rotation_mode="anchor"
    )
    panel.set_yticks(range(height), [label(name, 20) for name in table["rows"]])
    panel.set(ylabel=table["axes"][0], xlabel=table["axes"][1], xlim=(-0.5, width - 0.5), ylim=(height - 0.5, -0.5))
    return figure


def importance(rises: dict[str, float], axis: str) -> Figure:
    ranked = sorted(filter(rises.get, rises), key=lambda name: -rises[name])[:MAX_BARS]
    figure, (panel,) = panels(1, HALF + 0.5, 0.9 + 0.22 * max(4, len(ranked)))
    values = [rises[name] for name in ranked]
    panel.barh(range(len(ranked)), values, color=[BLUE if value > 0 else MUTED for value in values])
    panel.set_yticks(range(len(ranked)), [label(name, 40) for name in ranked], size=8)
    panel.set(xlabel=axis, ylim=(max(4, len(ranked)) - 0.4, -0.6))
    panel.xaxis.set(major_locator=MaxNLocator(4), major_formatter=PercentFormatter(1))
    panel.grid(axis="x")
    return figure


def search(record: SearchRecord) -> Figure:
    figure, (sieve, rungs) = panels(2, WIDE, 3.0)
    if record.progress:
        numbers, best = zip(*record.progress, strict=True)
        last = max(record.sieved, record.trained, numbers[-1])
        sieve.step([*numbers, last], [*best, best[-1]], where="post", color=BLUE)
        sieve.scatter(numbers[0], best[0], marker="D", color=ORANGE, zorder=3)
    title = "Candidates, in closed form" if record.sieved else "Candidates, trained"
    sieve.set(title=title, xlabel="distinct candidates tried", ylabel="best score so far")
    sieve.xaxis.set_major_locator(MaxNLocator(integer=True))
    for place, rung in enumerate(record.rungs):
        offsets = np.random.default_rng(0).uniform(-0.15, 0.15, len(rung.losses))
        rungs.scatter(place + offsets, rung.losses, s=16, color=BLUE, alpha=0.7, label=None if place else "candidate")
        if rung.vanilla_loss is not None:
            rungs.scatter(place, rung.vanilla_loss, marker="D", color=ORANGE, label=None if place else "vanilla")
    rungs.set_xticks(range(len(record.rungs)), [f"{label(rung.name)} ({rung.candidates})" for rung in record.rungs])
    rungs.set(title="The best of them, trained", xlabel="rung", ylabel="held-out loss", xmargin=0.2)
    if rungs.get_legend_handles_labels()[0]:
        rungs.legend()
    return figure


def curves(cards: dict[str, Card]) -> Figure:
    figure, axes = panels(len(cards), HALF * len(cards), 2.8)
    for panel, (role, card) in zip(axes, cards.items(), strict=True):
        panel.plot(*zip(*card.curve, strict=True), color=COLOURS[role], marker=".", markersize=3)
        panel.scatter(*min(card.curve, key=lambda point: point[1]), color=INK, zorder=3, label="kept")
        panel.set(title=role.capitalize(), xlabel="epoch", ylabel="validation loss")
        panel.xaxis.set_major_locator(MaxNLocator(integer=True))
        panel.legend()
    return figure


def _axis(found: Findings) -> str:
    return f"{found.metric} (lower is better)" if found.is_error else found.metric
