"""The connection to a cluster, and its failures in the user's terms."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any
from urllib.parse import urlsplit

import msgspec
import opensearchpy
from opensearchpy import OpenSearch

from tflogs.errors import TflogsError
from tflogs.search.settings import Cluster

Json = dict[str, Any]

_TIMEOUT_SECONDS = 120
# A missing index or a lost race is another process at work; the next try starts from what it left.
_PASSING_STATUSES = (404, 408, 409, 429, 500, 502, 503, 504)

# It would log a traceback for each failed request, and each failure is reported here.
logging.getLogger("opensearch").setLevel(logging.ERROR)


class UnavailableError(TflogsError):
    """The cluster cannot take this now, and may later."""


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
        serializer=_Serializer(),
        timeout=_TIMEOUT_SECONDS,
        max_retries=0,
        pool_maxsize=2,
    )
    try:
        yield client
    except opensearchpy.TransportError as error:
        raise _explained(cluster, error) from error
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
    """They renew themselves. A follower connects each second, and must not ask AWS for new ones each time."""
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
        return UnavailableError(f"{cluster.url}: no answer: {error.error}")
    cause = describe(error.info.get("error") or error.info) if isinstance(error.info, dict) else error.error
    is_passing = error.status_code in _PASSING_STATUSES or "block_exception" in cause
    return (UnavailableError if is_passing else TflogsError)(f"{cluster.url}: HTTP {error.status_code}: {cause[:500]}")


def describe(error: Any) -> str:
    """An error object of OpenSearch, with its causes, on one line."""
    if not isinstance(error, dict) or "type" not in error:
        return str(error)
    cause = f" ({describe(error['caused_by'])})" if "caused_by" in error else ""
    return f"{error['type']}: {error.get('reason')}{cause}"


def whole(response: Json) -> Json:
    """OpenSearch answers 200 when only some shards did their part."""
    if failures := response.get("failures") or response.get("_shards", {}).get("failures"):
        raise UnavailableError(f"a shard failed: {describe(failures[0].get('reason') or failures[0].get('cause'))}")
    if response.get("timed_out") or response.get("_shards", {}).get("failed"):
        raise UnavailableError("some shards did not answer")
    return response
