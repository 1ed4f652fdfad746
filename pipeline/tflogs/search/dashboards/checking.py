"""Tells whether each panel can be shown on a cluster."""

from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from functools import cache
from typing import NamedTuple

from opensearchpy import OpenSearch, RequestError

from tflogs.search.client import ClusterUnavailableError, Json, connected, describe, whole
from tflogs.search.dashboards.objects import DAYS_SHOWN, saved_objects
from tflogs.search.dashboards.requests import PanelRequest, panel_requests
from tflogs.search.settings import Cluster


class PanelCheck(NamedTuple):
    """What the check found for one panel."""

    panel: str
    rows: int | None  # in the period with which the dashboards open
    problem: str | None = None


def check_panels(cluster: Cluster) -> list[PanelCheck]:
    """Runs each panel's request over the period with which the dashboards open."""
    now = datetime.now(UTC)
    since, until = (time.isoformat(timespec="seconds") for time in (now - timedelta(days=DAYS_SHOWN), now))
    with connected(cluster) as client:
        capabilities = cache(lambda indices: client.field_caps(index=indices, fields="*", include_unmapped=True))
        requests = panel_requests(saved_objects(cluster.prefix), since, until)
        return [_check(client, request, capabilities(request.indices)) for request in requests]


def _check(client: OpenSearch, request: PanelRequest, capabilities: Json) -> PanelCheck:
    """Checks one panel. Its indices and fields are checked first, since a search of missing ones just finds nothing."""
    if not capabilities["indices"]:
        return PanelCheck(request.panel, None, f"no index matches {request.indices}; `tflogs index` makes them")
    if problems := list(_field_problems(request, capabilities["fields"])):
        return PanelCheck(request.panel, None, "; ".join(problems))
    try:
        return PanelCheck(
            request.panel, len(request.rows(whole(client.search(index=request.indices, body=request.body))))
        )
    except RequestError as error:
        return PanelCheck(request.panel, None, describe(error.info["error"] if isinstance(error.info, dict) else error))
    except ClusterUnavailableError as error:
        return PanelCheck(request.panel, None, str(error))


def _field_problems(request: PanelRequest, found: Json) -> Iterator[str]:
    for name, listed in sorted(request.fields.items()):
        kinds = found.get(name, {"unmapped": {}})
        if not listed:
            yield f"the index pattern does not list {name}"
        elif others := sorted(kinds.keys() - set(listed["esTypes"])):
            where = ", ".join(kinds[others[0]].get("indices", [request.indices]))
            yield f"{name} is {others[0]} in {where}, and should be {listed['esTypes'][0]}"
        elif name in request.aggregated and not all(kind["aggregatable"] for kind in kinds.values()):
            yield f"{name} cannot be aggregated"
