"""What a dashboard is made of. Only Dashboards' classic types are used, since their requests can be derived."""

from dataclasses import dataclass
from typing import Literal, NamedTuple


class Metric(NamedTuple):
    """A figure that a chart computes for each bucket."""

    label: str
    type: Literal["count", "avg", "sum", "min", "max", "cardinality"] = "count"
    field: str | None = None


class Terms(NamedTuple):
    """A bucket for each value of a field."""

    label: str
    field: str
    size: int = 100
    # The panel's metric with this label (by default its first), `_count`, or the highest value of a field.
    by: str | None = None
    ascending: bool = False
    missing: str | None = None  # the name of the row of documents without the field; else they are left out


class Dates(NamedTuple):
    """A bucket for each day or week."""

    label: str
    interval: Literal["d", "w"]


@dataclass(frozen=True)
class Panel:
    id: str
    title: str


@dataclass(frozen=True)
class ChartPanel(Panel):
    """A visualization of aggregated documents. `query` is in the Dashboards Query Language."""

    type: Literal["table", "line", "histogram"]
    table: str
    query: str
    metrics: list[Metric]
    buckets: tuple[Terms | Dates, ...] = ()


@dataclass(frozen=True)
class Listing(Panel):
    """A saved search, which lists documents. `columns` are separated by spaces."""

    table: str
    query: str
    columns: str
    sort: str = "seen_at desc"


@dataclass(frozen=True)
class Controls(Panel):
    """Menus that filter the whole dashboard."""

    table: str
    fields: dict[str, str]  # by label


@dataclass(frozen=True)
class MarkdownPanel(Panel):
    markdown: str


class Dashboard(NamedTuple):
    id: str
    title: str
    description: str
    rows: list[tuple[int, list[Panel]]]  # each with its height; its panels share the width
