"""The trend charts. Names from logs stay out of the drawings, and stand in the page beside them."""

import base64
import io
from typing import NamedTuple

import matplotlib
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from tflogs.analysis.advisories.wording import provider_name
from tflogs.analysis.frames import records
from tflogs.analysis.report.figures import TREND_WEEKS, Figures

_MOST_CHARTS = 12
_STAGGER = 0.11  # of a week
# Okabe and Ito's colours, which stay apart for the colour-blind. The marks do so in print.
# The version with the most crashes gets the first.
_STYLES = (
    ("#d55e00", "s", "■"),
    ("#0072b2", "o", "●"),
    ("#009e73", "^", "▲"),
    ("#cc79a7", "D", "◆"),
    ("#555555", "v", "▼"),
)


class Key(NamedTuple):
    version: str | None
    colour: str
    mark: str


class Chart(NamedTuple):
    title: str
    image: str  # a data URL
    keys: list[Key]


def trend_charts(figures: Figures) -> list[Chart]:
    """One for each of the providers that crashed most, with the versions that did."""
    weeks = [(figures.week - back).name for back in reversed(range(TREND_WEEKS))]
    trends = figures.tables["trends"].query("runs > 0")
    providers = [rows for _, rows in trends.groupby(["provider", "provider_namespace"], dropna=False)]
    crashing = sorted(
        (rows for rows in providers if rows["crashed_runs"].sum()), key=lambda rows: -rows["crashed_runs"].sum()
    )
    return [_chart(rows, weeks) for rows in crashing[:_MOST_CHARTS]]


def _chart(rows: pd.DataFrame, weeks: list[str]) -> Chart:
    versions = [part for _, part in rows.groupby("provider_version", sort=False, dropna=False)]
    ranked = sorted(
        range(len(versions)), key=lambda at: (-versions[at]["crashed_runs"].sum(), -versions[at]["runs"].sum())
    )
    figure = Figure(figsize=(3.6, 2.0))
    figure.subplots_adjust(left=0.14, right=0.98, top=0.95, bottom=0.13)
    axes, keys = figure.subplots(), []
    drawn = sorted(ranked[: len(_STYLES)])
    for place, at in enumerate(drawn):
        colour, marker, mark = _STYLES[ranked.index(at)]
        # Side by side, so that no interval hides another.
        xs = [week + _STAGGER * (place - (len(drawn) - 1) / 2) for week in range(len(weeks))]
        points = versions[at].set_index("week")[["rate", "rate_low", "rate_high"]].reindex(weeks) * 100
        axes.plot(xs, points["rate"], color=colour, marker=marker, markersize=4, clip_on=False)
        axes.vlines(xs, points["rate_low"], points["rate_high"], color=colour, alpha=0.25, lw=1.5)
        keys.append(Key(records(versions[at])[0]["provider_version"], colour, mark))
    top = min(float(rows["rate_high"].max()), 2 * float(rows["rate"].max()))
    axes.set(xlim=(-0.4, len(weeks) - 0.6), ylim=(0, 100 * top))
    axes.set_xticks(range(len(weeks)), [week[5:] for week in weeks])
    axes.yaxis.set(major_locator=MaxNLocator(4, steps=[1, 2, 5, 10]), major_formatter="{x:g}%")
    axes.tick_params(labelsize=8.5, length=0, pad=5, colors="#566273")
    axes.grid(axis="y", color="#dce1e8")
    axes.spines[:].set_visible(False)
    drawing = io.BytesIO()
    with matplotlib.rc_context({"svg.hashsalt": "tflogs"}):  # equal figures give equal bytes
        figure.savefig(drawing, format="svg", metadata={"Date": None, "Creator": None})
    image = "data:image/svg+xml;base64," + base64.b64encode(drawing.getvalue()).decode()
    return Chart(provider_name(records(rows)[0]), image, keys)
