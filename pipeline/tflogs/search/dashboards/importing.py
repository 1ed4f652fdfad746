"""Imports the saved objects into OpenSearch Dashboards."""

from typing import Any

from opensearchpy import NotFoundError, OpenSearch
from urllib3 import encode_multipart_formdata

from tflogs.errors import TflogsError, UsageError
from tflogs.search.client import connected
from tflogs.search.dashboards.objects import ndjson
from tflogs.search.settings import Cluster
from tflogs.text.links import Links

_BUILT_IN_TENANTS = ("global", "private")


def import_objects(dashboards: Cluster, tenant: str, links: Links | None = None) -> int:
    """Imports the saved objects, and returns how many there are.

    Dashboards takes the same logins as its cluster, so the same client serves.
    """
    if not (tenant.isascii() and tenant.isprintable()):
        raise UsageError(f"{tenant!r} cannot be sent as a tenant's name; use ASCII")
    text = ndjson(dashboards.prefix, links)
    body, content_type = encode_multipart_formdata({"file": ("tflogs.ndjson", text, "application/ndjson")})
    with connected(dashboards) as client:
        if tenant not in _BUILT_IN_TENANTS and not _writable_tenants(client).get(tenant):
            raise TflogsError(f"{dashboards.url}: there is no tenant {tenant!r} that this login may write to")
        headers = {"content-type": content_type, "osd-xsrf": "true", "securitytenant": tenant}
        path = "/api/saved_objects/_import"
        answer = client.transport.perform_request("POST", path, {"overwrite": "true"}, body, headers=headers)
    if not isinstance(answer, dict) or "success" not in answer:
        raise TflogsError(f"{dashboards.url}: this is not the answer of Dashboards; check the URL")
    if not answer["success"] or answer.get("successCount") != text.count("\n"):
        failures = [f"{one['type']} {one['id']}: {one['error']['type']}" for one in answer.get("errors", ())]
        raise TflogsError(f"{dashboards.url}: the import failed: {'; '.join(failures) or 'some objects are missing'}")
    return text.count("\n")


def _writable_tenants(client: OpenSearch) -> dict[str, Any]:
    """Asks which tenants the login may write to. Dashboards would import into another one if a name is unknown."""
    try:
        answer = client.transport.perform_request("GET", "/api/v1/auth/authinfo")
    except NotFoundError:  # no security plugin, and so no tenants
        return {}
    return answer.get("tenants", {}) if isinstance(answer, dict) else {}
