"""The requests that tflogs makes of a cluster, and what the security plugin demands for each.

The roles in `deploy/opensearch/` are generated from this table, and a refusal is explained from it. The plugin counts
templates, `_bulk`, `_mget` and scrolls as cluster permissions, and then checks their parts on each index again. A final
`*` covers those parts, such as `indices:data/write/bulk[s]`.
"""

import re
from typing import Any, NamedTuple


class Need(NamedTuple):
    """The permissions for one kind of request."""

    request: str  # a regular expression for the method and path
    cluster: tuple[str, ...] = ()
    indices: tuple[str, ...] = ()

    def __str__(self) -> str:
        kinds = {"cluster": self.cluster, "index": self.indices}
        return " and ".join(
            f"the {kind} permission{'s' if names[1:] else ''} {', '.join(names)}"
            for kind, names in kinds.items()
            if names
        )


_BULK, _BULK_SHARD = "indices:data/write/bulk", "indices:data/write/bulk*"
_INDEX, _SEARCH, _REFRESH = "indices:data/write/index", "indices:data/read/search*", "indices:admin/refresh*"
_ALIASES, _DELETE_INDEX = "indices:admin/aliases", "indices:admin/delete"

INDEXER_NEEDS = (
    Need(r"GET /_component_template/[^/]+", cluster=("cluster:admin/component_template/get",)),
    Need(r"PUT /_component_template/[^/]+", cluster=("cluster:admin/component_template/put",)),
    Need(r"PUT /_index_template/[^/]+", cluster=("indices:admin/index_template/put",)),
    Need(r"POST /_bulk", (_BULK,), (_BULK_SHARD, _INDEX)),
    Need(r"POST /_aliases", indices=(_ALIASES, _DELETE_INDEX)),
    Need(r"GET /[^/]+/_alias", indices=("indices:admin/aliases/get",)),
    Need(r"GET /[^/]+/_settings/[^/]+", indices=("indices:monitor/settings/get",)),
    Need(r"PUT /[^/]+", indices=("indices:admin/create", _ALIASES)),
    Need(r"DELETE /[^/]+", indices=(_DELETE_INDEX,)),
    Need(r"PUT /[^/]+/_mapping", indices=("indices:admin/mapping/put",)),
    Need(r"POST /[^/]+/_refresh", indices=(_REFRESH,)),
    Need(r"POST /[^/]+/_count", indices=(_SEARCH,)),
    Need(r"GET /[^/]+/_doc/[^/]+", indices=("indices:data/read/get",)),
    Need(r"PUT /[^/]+/_doc/[^/]+", (_BULK,), (_BULK_SHARD, _INDEX)),  # OpenSearch makes a bulk request of it
    Need(r"POST /[^/]+/_mget", ("indices:data/read/mget",), ("indices:data/read/mget*",)),
    Need(
        r"POST /[^/]+/_delete_by_query",
        (_BULK, "indices:data/read/scroll", "indices:data/read/scroll/clear"),
        ("indices:data/write/delete/byquery", _SEARCH, _BULK_SHARD, "indices:data/write/delete", _REFRESH),
    ),
)
# Those of `tflogs dashboards check`, and then those that only Dashboards makes.
ANALYST_NEEDS = (
    Need(r"POST /[^/]+/_search", indices=(_SEARCH,)),
    Need(r"(GET|POST) /[^/]+/_field_caps", indices=("indices:data/read/field_caps*",)),
    Need(r"POST /_msearch", ("indices:data/read/msearch",), (_SEARCH,)),
    Need(r"GET /_resolve/index/[^/]+", indices=("indices:admin/resolve/index",)),
)


def roles(prefix: str) -> dict[str, dict[str, Any]]:
    """Returns each role by its name, in the form that the security plugin's REST API takes."""
    may_view = [{"tenant_patterns": ["global_tenant"], "allowed_actions": ["kibana_all_read"]}]
    return {
        f"{prefix}_indexer": _role(prefix, INDEXER_NEEDS),
        f"{prefix}_analyst": _role(prefix, ANALYST_NEEDS) | {"tenant_permissions": may_view},
    }


def _role(prefix: str, needs: tuple[Need, ...]) -> dict[str, Any]:
    actions = sorted({name for need in needs for name in need.indices})
    return {
        "cluster_permissions": sorted({name for need in needs for name in need.cluster}),
        "index_permissions": [{"index_patterns": [f"{prefix}-*", f"{prefix}.*"], "allowed_actions": actions}],
    }


def refusal(request: str, cause: str) -> str:
    """Explains a 403. `request` is the method and the path, and `cause` is what the cluster said, if anything."""
    text = f"{request} was refused: HTTP 403" + (f": {cause}" if cause else "")
    for role, needs in (("indexer", INDEXER_NEEDS), ("analyst", ANALYST_NEEDS)):
        if need := next((need for need in needs if re.fullmatch(need.request, request)), None):
            return f"{text}. It needs {need}; see the role in deploy/opensearch/tflogs_{role}.json"
    return text
