"""Writes documents in bulk. The helpers of opensearch-py would cost more CPU than making the documents does."""

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import msgspec
from opensearchpy import OpenSearch, TransportError
from tenacity import Retrying, retry_if_exception_type, stop_after_attempt, wait_random_exponential

from tflogs.search.client import MAX_CAUSE_CHARS, ClusterUnavailableError, Json, check_permitted, describe

# Some managed clusters take no more than 10 MB.
_REQUEST_BYTES = 2 << 20
TRIES = 5
_MAX_REJECTIONS_KEPT = 20
# These come as a 400 for each document, though none is at fault. A rejected document would not be sent again.
_FAULT_OF_THE_INDEX = re.compile(
    r"index_closed_exception|illegal_argument_exception: (?:no write index|pipeline with id)"
)

Write = tuple[str, str, object]  # alias, id and document


class Rejection(NamedTuple):
    """A document that OpenSearch will never take as it is."""

    id: str
    reason: str


@dataclass
class IndexStats:
    """What an indexer has done since its start."""

    logs: int = 0  # done for good: a later try does not send them again
    sent: int = 0
    rejected: int = 0
    rejections: list[Rejection] = field(default_factory=list)  # the first few since the list was emptied


class _OverloadedError(ClusterUnavailableError):
    """OpenSearch answered 429, because its queue or its disk is full."""


def write_all(
    client: OpenSearch, writes: Iterable[Write], version: int, stats: IndexStats, check_stop: Callable[[], None]
) -> int:
    """Writes the documents with that version, and returns how many there were.

    A stored document with a higher version stays. `check_stop` is called before each request, and may raise.
    """
    count = 0
    retrying = Retrying(
        retry=retry_if_exception_type(_OverloadedError),
        stop=stop_after_attempt(TRIES),
        wait=wait_random_exponential(0.5),
        before=lambda _state: check_stop(),
        reraise=True,
    )
    for entries in _requests(writes, version):
        count += len(entries)
        retrying(_post, client, entries, stats)
    return count


def _requests(writes: Iterable[Write], version: int) -> Iterator[list[bytes]]:
    """Encodes the writes as entries of the bulk API, and yields them in groups that fit a request."""
    encode = msgspec.json.Encoder().encode
    form = b'{"index":{"_index":%%b,"_id":%%b,"version":%d,"version_type":"external_gte"}}\n%%b\n' % version
    entries: list[bytes] = []
    size = 0
    for alias, id, document in writes:
        entries.append(entry := form % (encode(alias), encode(id), encode(document)))
        size += len(entry)
        if size >= _REQUEST_BYTES:
            yield entries
            entries, size = [], 0
    if entries:
        yield entries


def _post(client: OpenSearch, entries: list[bytes], stats: IndexStats) -> None:
    """Sends one bulk request. If the cluster is overloaded, it raises and leaves in `entries` those to send again."""
    shown = "errors,items.*.status,items.*.error"
    try:
        answer: Json = client.bulk(body=b"".join(entries), require_alias=True, filter_path=shown)
    except TransportError as error:
        if error.status_code != 429:
            raise
        raise _OverloadedError(f"OpenSearch takes no documents: HTTP 429: {error.error[:MAX_CAUSE_CHARS]}") from error
    if not answer["errors"]:
        return
    postponed, problem = [], ""
    for entry, item in zip(entries, answer["items"], strict=True):
        status = item["index"]["status"]
        if status < 300 or status == 409:  # a conflict means that a later version is stored
            continue
        check_permitted("POST /_bulk", item["index"]["error"])
        reason = describe(item["index"]["error"])[:MAX_CAUSE_CHARS]
        if status == 400 and not _FAULT_OF_THE_INDEX.match(reason):
            _note_rejection(stats, entry, reason)
            continue
        problem = f"OpenSearch takes no documents: HTTP {status}: {reason}"
        if status != 429:
            raise ClusterUnavailableError(problem)
        postponed.append(entry)
    if postponed:
        entries[:] = postponed
        raise _OverloadedError(problem)


def _note_rejection(stats: IndexStats, entry: bytes, reason: str) -> None:
    stats.rejected += 1
    if len(stats.rejections) < _MAX_REJECTIONS_KEPT:
        action = msgspec.json.decode(entry.partition(b"\n")[0])
        stats.rejections.append(Rejection(action["index"]["_id"], reason))
