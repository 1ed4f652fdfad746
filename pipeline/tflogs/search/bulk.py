"""Writes documents in bulk. The helpers of opensearch-py would cost more CPU than making the documents does."""

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import msgspec
from opensearchpy import OpenSearch, TransportError
from tenacity import Retrying, retry_if_exception_type, stop_after_attempt, wait_random_exponential

from tflogs.search.client import MAX_CAUSE_CHARS, Json, UnavailableError, check_permitted, describe

# Some managed clusters take no more than 10 MB.
_REQUEST_BYTES = 2 << 20
TRIES = 5
_REJECTIONS_KEPT = 20
# These come as a 400 for each document, though none is at fault. A rejected document would not be sent again.
_FAULT_OF_THE_INDEX = re.compile(
    r"index_closed_exception|illegal_argument_exception: (?:no write index|pipeline with id)"
)

Write = tuple[str, str, object]  # alias, id and document


class Rejection(NamedTuple):
    id: str
    reason: str


@dataclass
class Tally:
    logs: int = 0  # done for good: a later try does not send them again
    sent: int = 0
    rejected: int = 0
    rejections: list[Rejection] = field(default_factory=list)  # the first few since the list was emptied


class _CrowdedError(UnavailableError):
    """A 429: the cluster's queue is full, or its disk."""


def write_all(
    client: OpenSearch, writes: Iterable[Write], version: int, tally: Tally, carry_on: Callable[[], None]
) -> int:
    """Returns how many there were. A stored document with a higher version stays."""
    count = 0
    retrying = Retrying(
        retry=retry_if_exception_type(_CrowdedError),
        stop=stop_after_attempt(TRIES),
        wait=wait_random_exponential(0.5),
        before=lambda _state: carry_on(),
        reraise=True,
    )
    for entries in _requests(writes, version):
        count += len(entries)
        retrying(_post, client, entries, tally)
    return count


def _requests(writes: Iterable[Write], version: int) -> Iterator[list[bytes]]:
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


def _post(client: OpenSearch, entries: list[bytes], tally: Tally) -> None:
    """Leaves in `entries` those to try again."""
    shown = "errors,items.*.status,items.*.error"
    try:
        answer: Json = client.bulk(body=b"".join(entries), require_alias=True, filter_path=shown)
    except TransportError as error:
        if error.status_code != 429:
            raise
        raise _CrowdedError(f"OpenSearch takes no documents: HTTP 429: {error.error[:MAX_CAUSE_CHARS]}") from error
    left, problem = [], ""
    for entry, item in zip(entries, answer["items"], strict=True) if answer["errors"] else ():
        if (status := item["index"]["status"]) < 300 or status == 409:
            continue
        check_permitted("POST /_bulk", item["index"]["error"])
        reason = describe(item["index"]["error"])[:MAX_CAUSE_CHARS]
        if status == 400 and not _FAULT_OF_THE_INDEX.match(reason):
            tally.rejected += 1
            if len(tally.rejections) < _REJECTIONS_KEPT:
                tally.rejections.append(Rejection(msgspec.json.decode(entry.split(b"\n")[0])["index"]["_id"], reason))
            continue
        problem = f"OpenSearch takes no documents: HTTP {status}: {reason}"
        if status != 429:
            raise UnavailableError(problem)
        left.append(entry)
    entries[:] = left
    if left:
        raise _CrowdedError(problem)
