"""Writes the dashboards in the format of saved objects."""

import json
from collections.abc import Callable, Iterator

from tflogs import tables
from tflogs.search import mappings
from tflogs.search.builds import pattern
from tflogs.search.client import Json
from tflogs.search.dashboards.definitions import DASHBOARDS, RUN, TRIAGE
from tflogs.search.dashboards.parts import (
    ChartPanel,
    Controls,
    Dashboard,
    Dates,
    Listing,
    MarkdownPanel,
    Metric,
    Panel,
    Terms,
)
from tflogs.text.links import Links

_TIME_FIELD = "seen_at"
DAYS_SHOWN = 90
_GRID_WIDTH = 48
_SHARES = ("crashed", "core_crashed", "failed", "rate", "baseline_rate")

# The numbers that Dashboards inherited. A higher one is refused, and a lower one runs old migrations.
_MIGRATIONS = {"index-pattern": "7.6.0", "search": "7.9.3", "visualization": "7.10.0", "dashboard": "7.9.3"}
_INDEX_REFERENCE = "kibanaSavedObjectMeta.searchSourceJSON.index"
_FIELD_TYPES = {"keyword": "string", "text": "string", "long": "number", "double": "number", "flat_object": "unknown"}
# Discover lays out a whole document only if the pattern lists this, and it is in no mapping.
_SOURCE_FIELD: Json = {"name": "_source", "type": "_source", "esTypes": ["_source"], "count": 0, "scripted": False}
_SOURCE_FIELD |= dict.fromkeys(("searchable", "aggregatable", "readFromDocValues"), False)
# Above this, a count of distinct values is an estimate. It is the most that OpenSearch allows.
_EXACT_UP_TO = 40_000


def ndjson(prefix: str, links: Links | None = None) -> str:
    """Returns the file that Dashboards imports."""
    return "".join(json.dumps(one) + "\n" for one in saved_objects(prefix, links))


def saved_objects(prefix: str, links: Links | None = None) -> Iterator[Json]:
    """Yields the index patterns, and each dashboard after its panels. With `links`, names lead to tflogs's pages."""
    yield from (_index_pattern(prefix, table, links) for table in mappings.INDEXED)
    for dashboard in DASHBOARDS:
        rows: list[tuple[int, list[Panel]]] = [(5, [_heading(prefix, dashboard, links)]), *dashboard.rows]
        yield from (_panel(prefix, panel) for _height, panels in rows for panel in panels)
        yield _dashboard(prefix, dashboard._replace(rows=rows))


def _object(kind: str, id: str, attributes: Json, references: list[Json]) -> Json:
    migration = {kind: _MIGRATIONS[kind]}
    return {"type": kind, "id": id, "attributes": attributes, "references": references, "migrationVersion": migration}


def _described(title: str, description: str = "", query: str = "", *, has_index: bool = False) -> Json:
    """Returns the attributes that all panels and dashboards have."""
    source = {"query": {"language": "kuery", "query": query}, "filter": []}
    meta = {"searchSourceJSON": json.dumps(source | ({"indexRefName": _INDEX_REFERENCE} if has_index else {}))}
    return {"title": title, "description": description, "version": 1, "kibanaSavedObjectMeta": meta}


def _pattern_id(prefix: str, table: str) -> str:
    return f"{prefix}-{table.replace('_', '-')}"  # an import into a data source splits ids at `_`


def _index_reference(prefix: str, table: str, name: str = _INDEX_REFERENCE) -> Json:
    return {"name": name, "type": "index-pattern", "id": _pattern_id(prefix, table)}


def _index_pattern(prefix: str, table: tables.Table, links: Links | None) -> Json:
    formats = _formats(prefix) | (_page_formats(table, links) if links else {})
    properties = mappings.mapping(table)["properties"]
    kinds = {name: properties[field.get("path", name)]["type"] for name, field in properties.items()}
    fields = [
        {
            "name": name,
            "type": _FIELD_TYPES.get(kind, kind),
            "esTypes": [kind],
            "count": 0,
            "scripted": False,
            "searchable": True,
            **dict.fromkeys(("aggregatable", "readFromDocValues"), kind not in ("text", "flat_object")),
        }
        for name, kind in kinds.items()
    ]
    attributes = {
        "title": pattern(prefix, table.name),
        # An advisory stands until it is withdrawn, so the dashboard's period must not hide it.
        **({} if table is mappings.ADVISORIES else {"timeFieldName": _TIME_FIELD}),
        "fields": json.dumps([_SOURCE_FIELD, *fields]),
        "fieldFormatMap": json.dumps({name: shown for name, shown in formats.items() if name in kinds}),
    }
    return _object("index-pattern", _pattern_id(prefix, table.name), attributes, [])


def _formats(prefix: str) -> Json:
    """Says how Dashboards shows each field: as a number, or as a link to another dashboard."""

    def link(dashboard: Dashboard, query: str, label: str = "{{value}}") -> Json:
        state = f"_g=(time:(from:now-10y,to:now%2B1d))&_a=(query:(language:kuery,query:'{query}'))"
        url = f"dashboards#/view/{prefix}-{dashboard.id}?{state}"
        return {"id": "url", "params": {"urlTemplate": url, "labelTemplate": label}}

    return {
        **{name: {"id": "percent", "params": {"pattern": "0.0%"}} for name in _SHARES},
        "run_seconds": {"id": "number", "params": {"pattern": "0,0.0"}},
        "job_url": {"id": "url", "params": {"labelTemplate": "CI job"}},
        "release": link(TRIAGE, "release:%22{{value}}%22"),
        **{name: link(RUN, "run_id:%22{{value}}%22") for name in ("run_id", "last_run_id")},
        "context": link(RUN, "{{value}}", "Log lines"),
        **{name: {"id": "number", "params": {"pattern": "0"}} for name in ("pid", "line", "log_line")},
    }


def _page_formats(table: tables.Table, links: Links) -> Json:
    """Makes links to the pages of tflogs. A run's id leads there from the lists of runs and of advisories."""
    pages: dict[str, Callable[[str], str]] = {
        "signature": links.crash,
        "fingerprint": links.error,
        "provider_name": links.provider,
        "tool": links.core,
        "repository": links.repository,
        "last_run_id": links.run,
    }
    if table is tables.RUNS:
        pages["run_id"] = links.run
    # Dashboards puts the value at the end of the address, percent-encoded.
    return {
        field: {"id": "url", "params": {"urlTemplate": page("") + "{{value}}", "labelTemplate": "{{value}}"}}
        for field, page in pages.items()
    }


def _heading(prefix: str, dashboard: Dashboard, links: Links | None) -> MarkdownPanel:
    """Makes the panel at the top of a dashboard, with the menu and its description."""
    menu = [
        f"**{one.title}**" if one is dashboard else f"[{one.title}](#/view/{prefix}-{one.id})" for one in DASHBOARDS
    ]
    if links:
        menu.append(f"[tflogs pages]({links.front()})")
    return MarkdownPanel(f"{dashboard.id}-heading", dashboard.title, f"{' | '.join(menu)}\n\n{dashboard.description}")


def _panel(prefix: str, panel: Panel) -> Json:
    id = f"{prefix}-{panel.id}"
    if isinstance(panel, Listing):
        attributes = _described(panel.title, query=panel.query, has_index=True)
        attributes |= {"columns": panel.columns.split(), "sort": [panel.sort.split()]}
        return _object("search", id, attributes, [_index_reference(prefix, panel.table)])
    attributes, references = _described(panel.title), []
    if isinstance(panel, ChartPanel):
        attributes = _described(panel.title, query=panel.query, has_index=True)
        state: Json = {"type": panel.type, "params": _chart_params(panel), "aggs": _aggs(panel)}
        references = [_index_reference(prefix, panel.table)]
    elif isinstance(panel, Controls):
        state = {"type": "input_control_vis", "params": _control_params(panel), "aggs": []}
        references = [_index_reference(prefix, panel.table, _control_name(n)) for n in range(len(panel.fields))]
    else:
        assert isinstance(panel, MarkdownPanel)
        state = {"type": "markdown", "params": {"markdown": panel.markdown}, "aggs": []}
    attributes |= {"visState": json.dumps({"title": panel.title, **state}), "uiStateJSON": "{}"}
    return _object("visualization", id, attributes, references)


def _control_name(number: int) -> str:
    return f"control_{number}_index_pattern"


def _control_params(panel: Controls) -> Json:
    controls = [
        {
            "id": str(number + 1),
            "type": "list",
            "label": label,
            "fieldName": field,
            "parent": "",
            "indexPatternRefName": _control_name(number),
            "options": {"type": "terms", "multiselect": True, "dynamicOptions": False, "size": 1000, "order": "desc"},
        }
        for number, (label, field) in enumerate(panel.fields.items())
    ]
    return {"controls": controls, "updateFiltersOnChange": True, "useTimeFilter": True, "pinFilters": False}


def _chart_params(chart: ChartPanel) -> Json:
    if chart.type == "table":
        return {"perPage": 20, "showTotal": False}
    [metric] = chart.metrics
    axis = {
        "id": "ValueAxis-1",
        "name": "LeftAxis-1",
        "type": "value",
        "position": "left",
        "show": True,
        "style": {},
        "scale": {"type": "linear", "mode": "normal"},
        "labels": {"show": True, "rotate": 0, "filter": False, "truncate": 100},
        "title": {"text": metric.label},
    }
    series = {
        "show": True,
        "type": chart.type,
        "mode": "stacked" if chart.type == "histogram" else "normal",
        "data": {"id": "1", "label": metric.label},
        "valueAxis": axis["id"],
        "drawLinesBetweenPoints": True,
        "showCircles": True,
    }
    return {"valueAxes": [axis], "seriesParams": [series]}


def _agg(id: object, kind: str, schema: str, params: Json) -> Json:
    return {"id": str(id), "enabled": True, "type": kind, "schema": schema, "params": params}


def _metric(id: object, metric: Metric, schema: str = "metric") -> Json:
    params = {"customLabel": metric.label} | ({"field": metric.field} if metric.field else {})
    if metric.type == "cardinality":
        params["json"] = json.dumps({"precision_threshold": _EXACT_UP_TO})
    return _agg(id, metric.type, schema, params)


def _aggs(chart: ChartPanel) -> list[Json]:
    aggs = [_metric(number, metric) for number, metric in enumerate(chart.metrics, 1)]
    for number, bucket in enumerate(chart.buckets, len(aggs) + 1):
        if isinstance(bucket, Dates):
            params = {
                "customLabel": bucket.label,
                "field": _TIME_FIELD,
                "interval": bucket.interval,
                "min_doc_count": 1,
            }
            aggs.append(_agg(number, "date_histogram", "segment", params))
        else:
            schema = "bucket" if chart.type == "table" else "group"
            aggs.append(_agg(number, "terms", schema, _terms_params(number, bucket, chart.metrics)))
    return aggs


def _terms_params(number: int, terms: Terms, metrics: list[Metric]) -> Json:
    order = "asc" if terms.ascending else "desc"
    params: Json = {"customLabel": terms.label, "field": terms.field, "size": terms.size, "order": order}
    if terms.missing:
        params |= {"missingBucket": True, "missingBucketLabel": terms.missing}
    labels = [metric.label for metric in metrics]
    if terms.by is None or terms.by in labels:
        return params | {"orderBy": str(labels.index(terms.by) + 1 if terms.by else 1)}
    metric = Metric("Order") if terms.by == "_count" else Metric("Order", "max", terms.by)
    return params | {"orderBy": "custom", "orderAgg": _metric(f"{number}-orderAgg", metric, "orderAgg")}


def _dashboard(prefix: str, dashboard: Dashboard) -> Json:
    """Lays the panels out on the grid, row by row."""
    placed: list[Json] = []
    references, top = [], 0
    for height, panels in dashboard.rows:
        width = _GRID_WIDTH // len(panels)
        for column, panel in enumerate(panels):
            index, name = str(len(placed) + 1), f"panel_{len(placed)}"
            grid = {"x": column * width, "y": top, "w": width, "h": height, "i": index}
            place = {"version": "2.19.0", "panelIndex": index, "gridData": grid}
            placed.append(place | {"embeddableConfig": {}, "panelRefName": name})
            kind = "search" if isinstance(panel, Listing) else "visualization"
            references.append({"name": name, "type": kind, "id": f"{prefix}-{panel.id}"})
        top += height
    attributes = _described(f"{prefix}: {dashboard.title}", dashboard.description) | {
        "panelsJSON": json.dumps(placed),
        "optionsJSON": json.dumps({"useMargins": True, "hidePanelTitles": False}),
        "timeRestore": True,
        "timeFrom": f"now-{DAYS_SHOWN}d",
        "timeTo": "now",
        "refreshInterval": {"pause": True, "value": 0},
    }
    return _object("dashboard", f"{prefix}-{dashboard.id}", attributes, references)
