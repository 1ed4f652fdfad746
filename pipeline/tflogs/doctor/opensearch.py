"""Checks that OpenSearch answers, accepts the login, and has what the store has."""

import opensearchpy

from tflogs.doctor.diagnosis import Diagnosis, failed, passed, warning
from tflogs.errors import TflogsError
from tflogs.search.builds import find_builds, live_build
from tflogs.search.client import ForbiddenError, connected
from tflogs.search.cursor import read_cursor
from tflogs.search.indexer import mismatch
from tflogs.search.reading import SourceReader
from tflogs.search.settings import Cluster
from tflogs.store.delta import DeltaStore
from tflogs.store.heartbeats import is_served
from tflogs.text import listed

_CHECK = "opensearch"
# A busy server is always a few commits ahead of its indexer.
_USUAL_BATCHES_BEHIND = 10
_INDEX = "Give `tflogs serve` the same --opensearch, or run `tflogs index`, which says what holds it back."


def check_opensearch(cluster: Cluster, store: DeltaStore | None) -> Diagnosis:
    """It only reads. Without a store, it cannot tell how far behind the indices are."""
    try:
        with connected(cluster) as client:
            build = live_build(find_builds(client, cluster.prefix))
            cursor = read_cursor(build) if build else None
        reader = SourceReader(store) if store and cursor else None
    except TflogsError as error:
        return failed(_CHECK, f"{str(error).rstrip('.')}.", _remedy(error))
    if build is None or cursor is None:
        return warning(_CHECK, f"{cluster.url} answers, and has no indices named {cluster.prefix}-*.", _INDEX)
    if lost := sorted(map(build.index, cursor.refill | (cursor.parts - build.aliases.keys()))):
        return warning(_CHECK, f"{cluster.url} lacks documents of {listed(lost)}.", _INDEX)
    if store is None or reader is None:
        return passed(_CHECK, f"{cluster.url} answers, and has the indices.")
    if problem := mismatch(cursor, reader):
        remedy = "Replace them with `tflogs index --rebuild`, or choose another --index-prefix."
        return failed(_CHECK, f"{cluster.url}: {problem}.", remedy)
    detail = f"{cluster.url} has the store's commits up to number {cursor.batch:,} of {reader.batch:,}."
    if reader.batch - cursor.batch > (_USUAL_BATCHES_BEHIND if is_served(store) else 0):
        return warning(_CHECK, detail, _INDEX)
    return passed(_CHECK, detail)


def _remedy(error: TflogsError) -> str:
    cause = error.__cause__
    if isinstance(cause, opensearchpy.SSLError):
        return "Set TFLOGS_OPENSEARCH_CA to the cluster's authority, or write http:// if it has no TLS."
    if isinstance(cause, opensearchpy.AuthenticationException):
        return "Correct TFLOGS_OPENSEARCH_USER and TFLOGS_OPENSEARCH_PASSWORD, or on AWS set --opensearch-aws-region."
    if isinstance(error, ForbiddenError):
        return "Give this user the role in deploy/opensearch/tflogs_indexer.json."
    return "Check the address and the login in TFLOGS_OPENSEARCH and its companions, and that the cluster is up."
