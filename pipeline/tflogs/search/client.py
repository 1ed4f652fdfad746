"""The connection to a cluster, and its failures in the user's terms."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any
from urllib.parse import unquote, urlsplit

import msgspec
import opensearchpy
from opensearchpy import OpenSearch

from tflogs.errors import TflogsError
from tflogs.search.permissions import refusal
from tflogs.search.settings import Cluster

Json = dict[str, Any]

MAX_CAUSE_CHARS = 500
_TIMEOUT_SECONDS = 120
# A missing index or a lost race is another process at work; the next try starts from what it left.
_PASSING_STATUSES = (404, 408, 409, 429, 500, 502, 503, 504)

# It would log a traceback for each failed request, and each failure is reported here.
logging.getLogger("opensearch").setLevel(logging.ERROR)


class ClusterUnavailableError(TflogsError):
    """The cluster cannot take this now, and may later."""


class ForbiddenError(TflogsError):
    """The login lacks a permission. Waiting does not help."""


class _Transport(opensearchpy.Transport):
    """Names the request in a 403, since the client's own error does not."""

    def perform_request(self, method: str, url: str, *arguments: Any, **options: Any) -> Any:
        try:
            return super().perform_request(method, url, *arguments, **options)
        except opensearchpy.AuthorizationException as error:
            if _is_blocked(error):
                raise
            raise ForbiddenError(refusal(f"{method} {unquote(url)}", _cause(error))) from error


class _Serializer(opensearchpy.JSONSerializer):
    def loads(self, s: str) -> Any:
        try:
            return msgspec.json.decode(s)
        except msgspec.DecodeError:  # an error message may quote half of a character, which only `json` takes
            return super().loads(s)

    def dumps(self, data: Any) -> Any:
        return data if isinstance(data, str | bytes) else msgspec.json.encode(data).decode()


@contextmanager
def connected(cluster: Cluster) -> Iterator[OpenSearch]:
    """Lends a client, and turns its failures into errors that say whether to try again."""
    url = urlsplit(cluster.url)
    is_secure = url.scheme == "https"
    host = {"host": url.hostname, "port": url.port or (443 if is_secure else 80), "url_prefix": url.path.rstrip("/")}
    client = OpenSearch(
        [host],
        use_ssl=is_secure,
        ca_certs=cluster.ca,
        client_cert=cluster.cert,
        client_key=cluster.key,
        http_auth=_login(cluster),
        transport_class=_Transport,
        serializer=_Serializer(),
        timeout=_TIMEOUT_SECONDS,
        max_retries=0,
        pool_maxsize=2,
    )
    try:
        yield client
    except opensearchpy.TransportError as error:
        raise _explained(cluster, error) from error
    except ForbiddenError as error:
        raise ForbiddenError(f"{cluster.url}: {error}") from error
    except opensearchpy.SerializationError as error:
        raise TflogsError(f"{cluster.url}: the answer is no JSON; check the URL") from error
    finally:
        client.close()


def _login(cluster: Cluster) -> Any:
    if not cluster.aws_region:
        return (cluster.user, cluster.password) if cluster.user else None
    return opensearchpy.Urllib3AWSV4SignerAuth(_aws_credentials(), cluster.aws_region)


@cache
def _aws_credentials() -> Any:
    """Finds the AWS credentials once. They renew themselves, and a server connects each second."""
    from botocore.exceptions import BotoCoreError
    from botocore.session import Session

    try:
        credentials = Session().get_credentials()
    except BotoCoreError as error:
        raise TflogsError(f"cannot sign for AWS: {error}") from error
    if credentials is None:
        raise TflogsError("cannot sign for AWS: the usual AWS settings give no credentials")
    return credentials


def _explained(cluster: Cluster, error: opensearchpy.TransportError) -> TflogsError:
    if isinstance(error, opensearchpy.SSLError):
        return TflogsError(f"{cluster.url}: TLS failed: {error.error}")
    if isinstance(error, opensearchpy.ConnectionError):
        return ClusterUnavailableError(f"{cluster.url}: no answer: {error.error}")
    message = f"{cluster.url}: HTTP {error.status_code}: {_cause(error)}"
    if error.status_code in _PASSING_STATUSES or _is_blocked(error):
        return ClusterUnavailableError(message)
    return TflogsError(message)


def _cause(error: opensearchpy.TransportError) -> str:
    text = describe(error.info.get("error") or error.info) if isinstance(error.info, dict) else error.error
    return text[:MAX_CAUSE_CHARS]


def _is_blocked(error: opensearchpy.TransportError) -> bool:
    """Tells whether an index or the cluster is read-only for now, which is answered with 403 too."""
    return "block_exception" in _cause(error)


def check_permitted(request: str, error: Any) -> None:
    """Raises if an error within a successful answer, as for one item of a bulk request, is a refusal."""
    if isinstance(error, dict) and error.get("type") == "security_exception":
        raise ForbiddenError(refusal(request, describe(error)[:MAX_CAUSE_CHARS]))


def describe(error: Any) -> str:
    """Writes an error object of OpenSearch, with its causes, on one line."""
    if not isinstance(error, dict) or "type" not in error:
        return str(error)
    cause = f" ({describe(error['caused_by'])})" if "caused_by" in error else ""
    return f"{error['type']}: {error.get('reason')}{cause}"


def whole(response: Json, request: str = "A request") -> Json:
    """Returns the response if all shards did their part. OpenSearch answers 200 even if only some did."""
    if failures := response.get("failures") or response.get("_shards", {}).get("failures"):
        cause = failures[0].get("reason") or failures[0].get("cause")
        check_permitted(request, cause)
        raise ClusterUnavailableError(f"a shard failed: {describe(cause)}")
    if response.get("timed_out") or response.get("_shards", {}).get("failed"):
        raise ClusterUnavailableError("some shards did not answer")
    return response
