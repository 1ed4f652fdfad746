"""Lays out the charts of the report and the pages. The macro `chart` in `templates/parts.html` draws them as SVG.

Every position is a percentage of the plot, from its top left corner. So a chart fits any width while its text keeps
its size, and the style sheet gives it the colours of either theme.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from tflogs.analysis.advisories.regressions import ENOUGH_RUNS
from tflogs.analysis.advisories.wording import provider_name
from tflogs.tables import Row
from tflogs.text import counted, percent
from tflogs.text.versions import sort_key

# The style sheet has a colour for each of these marks, and one more for all other versions together.
_MARKS = "■●▲◆▼"
_OTHERS = "others"
_MAX_CHARTS = 12
_MAX_LABELS = 8
_MAX_TICKS = 4
# Both are shares of the width of one period.
_STAGGER, _COLUMN_WIDTH = 0.11, 0.8


class Label(NamedTuple):
    position: float
    text: str


class Point(NamedTuple):
    """A rate with the two ends of its interval."""

    x: float
    y: float
    y_low: float
    y_high: float
    is_joined: bool  # to the point before it, which is not so across a period without runs
    title: str


class Block(NamedTuple):
    """One version's part of a column."""

    x: float
    y: float
    width: float
    height: float
    title: str


@dataclass
class Series:
    name: str
    style: int  # an index into the marks and the colours
    points: list[Point] = field(default_factory=list)
    blocks: list[Block] = field(default_factory=list)

    @property
    def mark(self) -> str:
        return _MARKS[self.style] if self.points else "■"


class Chart(NamedTuple):
    title: str
    x_labels: list[Label]
    y_labels: list[Label]
    series: list[Series]


class Axis(NamedTuple):
    """The periods along a chart, the earliest first. `column` names the value that puts a row into one of them."""

    column: str
    periods: Sequence[object]
    labels: Sequence[str]

    @property
    def step(self) -> float:
        return 100 / len(self.periods)

    def centre(self, index: int) -> float:
        return (index + 0.5) * self.step

    def spaced_labels(self) -> list[Label]:
        """As many as fit on a phone, the last period's among them."""
        every = math.ceil(len(self.periods) / _MAX_LABELS * max(map(len, self.labels)) / 3)
        return [Label(self.centre(index), self.labels[index]) for index in range(len(self.periods))[::-every]]

    def rows_on_it(self, rows: Iterable[Row]) -> list[Row]:
        periods = set(self.periods)
        return [row for row in rows if row["runs"] and row[self.column] in periods]


def version_styles(ranked: Iterable[str | None], *, warns: bool = True) -> dict[str | None, int]:
    """Gives a style to as many versions as there are styles. If `warns`, the first gets the warning colour."""
    return dict(zip(ranked, range(0 if warns else 1, len(_MARKS)), strict=False))


def trend_charts(rows: Iterable[Row], axis: Axis) -> list[Chart]:
    """A chart of rates for each of the providers that crashed most. Its title is the provider's name."""
    by_provider = defaultdict(list)
    for row in axis.rows_on_it(rows):
        by_provider[provider_name(row)].append(row)
    crashed = Counter({name: sum(row["crashed_runs"] for row in own) for name, own in by_provider.items()})
    return [rate_chart(name, by_provider[name], axis) for name, count in crashed.most_common(_MAX_CHARTS) if count]


def rate_chart(title: str, rows: Iterable[Row], axis: Axis, styles: dict[str | None, int] | None = None) -> Chart:
    """A line for each version that has a style, with 95% intervals. The rows are one provider's rates."""
    rows = axis.rows_on_it(rows)
    styles = version_styles(_by_crashes(rows)) if styles is None else styles
    rows = [row for row in rows if row["provider_version"] in styles]
    # The wide interval of a version with three runs would squeeze all others, so it runs off the top instead.
    highest = min(max((row["rate_high"] for row in rows), default=0), 2 * max((row["rate"] for row in rows), default=0))
    ticks = _ticks(min(100 * highest, 100) or 1)
    top = ticks[-1] / 100
    cells = {(row["provider_version"], row[axis.column]): row for row in rows}
    versions = sorted({row["provider_version"] for row in rows}, key=sort_key)
    all_series = []
    for place, version in enumerate(versions):
        series = Series(version or "unknown", styles[version])
        # The versions stand side by side, so that no interval hides another.
        shift = _STAGGER * axis.step * (place - (len(versions) - 1) / 2)
        for index, period in enumerate(axis.periods):
            if row := cells.get((version, period)):
                heights = (100 - 100 * min(row[name] / top, 1) for name in ("rate", "rate_low", "rate_high"))
                y, y_low, y_high = heights
                is_joined = index > 0 and (version, axis.periods[index - 1]) in cells
                words = f"{row['crashed_runs']:,} of {counted(row['runs'], 'run')} ({percent(row['rate'])})"
                point_title = f"{series.name}, {period}: {words}"
                series.points.append(Point(axis.centre(index) + shift, y, y_low, y_high, is_joined, point_title))
        all_series.append(series)
    return Chart(title, axis.spaced_labels(), _y_labels(ticks, "%"), all_series)


def column_chart(
    title: str, rows: Iterable[Row], axis: Axis, styles: dict[str | None, int], *, as_shares: bool = False
) -> Chart:
    """A column of `runs` for each period, stacked by version. With `as_shares`, each column is 100% high."""
    runs: Counter[tuple[str | None, object]] = Counter()
    totals: Counter[object] = Counter()
    for row in axis.rows_on_it(rows):
        version = row["provider_version"] if row["provider_version"] in styles else _OTHERS
        runs[version, row[axis.column]] += row["runs"]
        totals[row[axis.column]] += row["runs"]
    ticks = [0.0, 25, 50, 75, 100] if as_shares else _ticks(max(totals.values(), default=1), min_step=1)
    versions = sorted({version for version, _ in runs}, key=lambda version: (version != _OTHERS, sort_key(version)))
    all_series = {version: Series(version or "unknown", styles.get(version, len(_MARKS))) for version in versions}
    width = _COLUMN_WIDTH * axis.step
    for index, period in enumerate(axis.periods):
        y = 100.0
        for version, series in all_series.items():
            if count := runs[version, period]:
                height = 100 * count / (totals[period] if as_shares else ticks[-1])
                y -= height
                block_title = f"{series.name}, {period}: {counted(count, 'run')}"
                series.blocks.append(Block(axis.centre(index) - width / 2, y, width, height, block_title))
    return Chart(title, axis.spaced_labels(), _y_labels(ticks, "%" if as_shares else ""), list(all_series.values()))


def interval_scale(rates: Sequence[Row]) -> float:
    """The rate at the right end of a table's interval bars. The wide interval of a few runs goes past it."""
    with_runs = [row for row in rates if row["runs"]]
    sure = [row for row in with_runs if row["runs"] >= ENOUGH_RUNS] or with_runs
    return float(max([0.001, *(row["rate_high"] for row in sure), *(row["rate"] for row in with_runs)]))


def _by_crashes(rows: Iterable[Row]) -> list[str | None]:
    """The versions with the most crashes first, and among equals those with the most runs."""
    crashed: Counter[str | None] = Counter()
    runs: Counter[str | None] = Counter()
    for row in rows:
        crashed[row["provider_version"]] += row["crashed_runs"]
        runs[row["provider_version"]] += row["runs"]
    return sorted(runs, key=lambda version: (-crashed[version], -runs[version]))


def _ticks(highest: float, min_step: float = 0) -> list[float]:
    """Round values from zero up to the first that is not below `highest`."""
    needed = max(highest / _MAX_TICKS, min_step)
    magnitude = 10 ** math.floor(math.log10(needed))
    step = next(factor * magnitude for factor in (1, 2, 5, 10) if factor * magnitude >= needed)
    return [step * index for index in range(math.ceil(highest / step) + 1)]


def _y_labels(ticks: list[float], unit: str) -> list[Label]:
    return [Label(100 - 100 * tick / ticks[-1], f"{tick:,g}{unit}") for tick in ticks]
