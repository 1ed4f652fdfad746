"""Derives the search request behind each panel from the saved objects alone, by the rules of Dashboards."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

from tflogs.search.client import Json
from tflogs.search.dashboards.dql import Query

_MISSING = "__missing__"
_LISTED = 500
_METRICS = ("count", "avg", "sum", "min", "max", "cardinality")
_LABELS = {"customLabel", "missingBucketLabel"}
_PARAMS = {
    **{kind: {"field", "json"} for kind in _METRICS},
    "terms": {"field", "size", "order", "orderBy", "orderAgg", "missingBucket"},
    "date_histogram": {"field", "interval", "min_doc_count"},
}


@dataclass
class PanelRequest:
    """The search behind one panel, with what is needed to read its response."""

    panel: str
    indices: str
    body: Json
    fields: dict[str, Json]  # those that it needs, as the index pattern lists them
    aggregated: set[str] = field(default_factory=set)
    aggs: list[Json] = field(default_factory=list)  # as the visualization has them
    columns: list[str] = field(default_factory=list)

    def rows(self, response: Json) -> list[tuple[Any, ...]]:
        """Returns what the panel shows: buckets and then metrics, or the columns of a saved search."""
        if self.columns:
            return [tuple(map(hit["_source"].get, self.columns)) for hit in response["hits"]["hits"]]
        return list(self._rows(response["aggregations"], [agg for agg in self.aggs if agg["type"] not in _METRICS]))

    def _rows(self, node: Json, buckets: list[Json]) -> Iterator[tuple[Any, ...]]:
        if not buckets:
            metrics = (agg for agg in self.aggs if agg["type"] in _METRICS)
            yield tuple(node["doc_count"] if agg["type"] == "count" else node[agg["id"]]["value"] for agg in metrics)
            return
        for bucket in node[buckets[0]["id"]]["buckets"]:
            key = None if bucket["key"] == _MISSING else bucket["key"]
            yield from ((key, *row) for row in self._rows(bucket, buckets[1:]))


def panel_requests(objects: Iterable[Json], since: str, until: str, search: str = "") -> Iterator[PanelRequest]:
    """Yields each panel's request. `search` is what the viewer has typed into the dashboard's search bar."""
    objects = list(objects)
    patterns = {one["id"]: one["attributes"] for one in objects if one["type"] == "index-pattern"}
    for one in objects:
        if one["type"] not in ("search", "visualization"):
            continue
        attributes = one["attributes"]
        referred = {reference["name"]: patterns[reference["id"]] for reference in one["references"]}
        source = json.loads(attributes["kibanaSavedObjectMeta"]["searchSourceJSON"])
        if source["filter"] or source["query"]["language"] != "kuery":
            raise ValueError(f"{one['id']}: cannot translate its filters")
        queries = [Query(source["query"]["query"]), Query(search)]
        state = json.loads(attributes.get("visState", "{}"))
        for control in state.get("params", {}).get("controls", ()):
            params = {"field": control["fieldName"], "size": control["options"]["size"], "order": "desc"}
            terms = {"id": "1", "type": "terms", "params": params | {"orderBy": "2"}}
            shown = {"aggs": [terms, {"id": "2", "type": "count", "params": {}}]}
            pattern = referred[control["indexPatternRefName"]]
            yield _request(f"{one['id']}: {control['label']}", pattern, [], (since, until), shown)
        if "indexRefName" in source:
            yield _request(one["id"], referred[source["indexRefName"]], queries, (since, until), state or attributes)


def _request(panel: str, pattern: Json, queries: list[Query], period: tuple[str, str], shown: Json) -> PanelRequest:
    """Builds a request. `shown` has a visualization's `aggs`, or a saved search's `columns` and `sort`."""
    time_field, aggs, sort = pattern.get("timeFieldName"), shown.get("aggs", []), shown.get("sort", [])
    bounds = {"gte": period[0], "lte": period[1], "format": "strict_date_optional_time"}
    within = [{"range": {time_field: bounds}}] if time_field else []
    body: Json = {"query": {"bool": {"filter": [*(query.dsl for query in queries), *within]}}}
    if aggs:
        body |= {"size": 0, "aggs": _nested(aggs)}
    else:
        body |= {
            "size": _LISTED,
            "sort": [{name: {"order": order, "unmapped_type": "boolean"}} for name, order in sort],
        }
    orders = [agg["params"]["orderAgg"] for agg in aggs if "orderAgg" in agg["params"]]
    aggregated = {agg["params"]["field"] for agg in (*aggs, *orders) if "field" in agg["params"]}
    aggregated |= {name for name, _order in sort}
    columns = shown.get("columns", [])
    listed = {one["name"]: one for one in json.loads(pattern["fields"])}
    needed = {*filter(None, [time_field]), *aggregated, *columns, *(name for query in queries for name in query.fields)}
    return PanelRequest(
        panel, pattern["title"], body, {name: listed.get(name, {}) for name in needed}, aggregated, aggs, columns
    )


def _nested(aggs: list[Json]) -> Json:
    """Translates a visualization's aggregations. Buckets nest in their order, and the metrics sit in the innermost."""
    for agg in aggs:
        if agg["type"] not in _PARAMS or agg["params"].keys() - _PARAMS[agg["type"]] - _LABELS:
            raise ValueError(f"cannot translate the aggregation {agg}")
    metrics = {agg["id"]: agg for agg in aggs if agg["type"] in _METRICS}
    inner = _metrics(metrics.values())
    for agg in reversed([agg for agg in aggs if agg["id"] not in metrics]):
        params = agg["params"]
        if agg["type"] == "date_histogram":
            body: Json = {"calendar_interval": f"1{params['interval']}", "time_zone": "UTC"}
            body |= {"min_doc_count": params["min_doc_count"]}
        else:
            order = params["orderAgg"] if params["orderBy"] == "custom" else metrics[params["orderBy"]]
            key = "_count" if order["type"] == "count" else order["id"]
            body = {"size": params["size"], "order": {key: params["order"]}}
            body |= {"missing": _MISSING} if params.get("missingBucket") else {}
            inner = inner | _metrics([order])
        inner = {agg["id"]: {agg["type"]: {"field": params["field"], **body}, "aggs": inner}}
    return inner


def _metrics(aggs: Iterable[Json]) -> Json:
    return {
        agg["id"]: {agg["type"]: {"field": agg["params"]["field"], **json.loads(agg["params"].get("json", "{}"))}}
        for agg in aggs
        if agg["type"] != "count"
    }
