"""Creates templates and indices, also on a cluster that enforces a number of copies.

With `cluster.routing.allocation.awareness.balance`, the copies of an index must be a multiple of the zones, as on
Amazon's Multi-AZ with Standby. OpenSearch checks the settings in each request's own body against that, whatever a
template would add. Its refusal names the number of zones, so the request is sent again with replicas that fit. That
needs no permission to read the cluster's settings.
"""

import re
from collections.abc import Callable, Collection
from functools import partial

from opensearchpy import OpenSearch, RequestError

from tflogs.search import mappings
from tflogs.search.client import Json

_ZONES = re.compile(r"multiple of total awareness attributes \[(\d+)\]")


def put_templates(client: OpenSearch, prefix: str, tables: Collection[str]) -> None:
    """Writes the index templates of those tables, and the operator's component template if it is missing."""
    if _shared_settings(client, prefix) is None:
        name, component = mappings.shared_settings(prefix)
        _put_template(client, prefix, partial(client.cluster.put_component_template, name=name), component)
    for name, template in mappings.templates(prefix).items():
        if name.partition(".")[2] in tables:
            _put_template(client, prefix, partial(client.indices.put_index_template, name=name), template)


def create_index(client: OpenSearch, prefix: str, name: str, alias: str) -> None:
    """Creates an index with one alias, unless another indexer has just done so."""

    def send(replicas: Json) -> None:
        client.indices.create(index=name, body={"settings": replicas, "aliases": {alias: {}}})

    try:
        _with_fitting_replicas(client, prefix, send)
    except RequestError as error:
        if error.error != "resource_already_exists_exception":
            raise


def _put_template(client: OpenSearch, prefix: str, put: Callable[..., object], body: Json) -> None:
    def send(replicas: Json) -> None:
        put(body=body | {"template": body["template"] | {"settings": body["template"]["settings"] | replicas}})

    _with_fitting_replicas(client, prefix, send)


def _with_fitting_replicas(client: OpenSearch, prefix: str, send: Callable[[Json], None]) -> None:
    """Calls `send` without settings for replicas, and again with them if the cluster insists."""
    try:
        send({})
    except RequestError as error:
        if not (zones := _ZONES.search(str(error.info))):
            raise
        send(_fitting_replicas(_shared_settings(client, prefix) or {}, int(zones[1])))


def _fitting_replicas(wanted: Json, zones: int) -> Json:
    """Returns the operator's choice of replicas if the cluster allows it, and otherwise one copy for each zone."""
    expansion, replicas = wanted.get("auto_expand_replicas", "false"), wanted.get("number_of_replicas")
    if expansion != "false":
        most = expansion.partition("-")[2]
        if most == "all" or (int(most) + 1) % zones == 0:
            return {"auto_expand_replicas": expansion}
    elif replicas is not None and (int(replicas) + 1) % zones == 0:
        return {"auto_expand_replicas": "false", "number_of_replicas": replicas}
    return {"auto_expand_replicas": f"0-{zones - 1}"}


def _shared_settings(client: OpenSearch, prefix: str) -> Json | None:
    """Returns the index settings in the operator's component template, or None if there is no such template."""
    name, _default = mappings.shared_settings(prefix)
    found = client.cluster.get_component_template(name=name, ignore=404).get("component_templates")
    if not found:
        return None
    settings: Json = found[0]["component_template"]["template"].get("settings", {}).get("index", {})
    return settings
