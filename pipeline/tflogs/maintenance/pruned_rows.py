"""Brings the rows of a log without raw text up to date, as far as the rows themselves allow."""

from collections.abc import Iterable, Iterator, Mapping
from functools import lru_cache
from itertools import groupby, islice

import pyarrow as pa

from tflogs.enrich.signature import signature
from tflogs.enrich.stacks import read_stack
from tflogs.redact.policy import Policy
from tflogs.redact.redactor import redact_bytes, redact_name, redact_text
from tflogs.redact.syntax import TEXT_MASK
from tflogs.tables import CRASHES, ERRORS, EVENTS, RUNS, Row, Table

# The columns that quote the log, beside the message of an event.
QUOTING_COLUMNS = {EVENTS: ["http_url"], ERRORS: ["summary", "detail"], CRASHES: ["message", "trace"], RUNS: ["source"]}
_ANY_TIME = "2000-01-01T00:00:00.000Z"


def updated_rows(table: Table, parts: Iterable[pa.Table], policies: Mapping[str, Policy]) -> Iterator[tuple[Row, Row]]:
    """Yields each row as it is and as it should be. The sources that have a policy are redacted again by it."""
    redact = lru_cache(maxsize=1024)(redact_name if table is RUNS else redact_text)
    for part in parts:
        for source_id, group in groupby(part.to_pylist(), lambda row: row["source_id"]):
            old = list(group)
            new = [dict(row) for row in old]
            if policy := policies.get(source_id):
                for row in new:
                    row.update({name: redact(row[name], policy) for name in QUOTING_COLUMNS[table] if row[name]})
                if table is EVENTS:
                    _redact_messages(new, policy)
            for row in new if table is CRASHES else ():
                row["signature"] = _signature_of(row)
            yield from zip(old, new, strict=True)


def _redact_messages(events: list[Row], policy: Policy) -> None:
    """Redacts the messages as the log that they were cut from, since what is kept depends on who wrote a record."""
    headers = [_header_of(event) for event in events]
    text = "".join(f"{header}{event['message']}\n" for header, event in zip(headers, events, strict=True))
    lines = iter(redact_bytes(text.encode(), policy).decode().split("\n"))
    for header, event in zip(headers, events, strict=True):
        record = "\n".join(islice(lines, event["message"].count("\n") + 1))
        event["message"] = record.removeprefix(header) if record.startswith(header) else TEXT_MASK.decode()


def _header_of(event: Row) -> str:
    if not event["level"]:
        return ""
    level, logger = f"[{event['level']}]", f"{event['logger']}: " if event["logger"] else ""
    return f"{_ANY_TIME} {level:7} {logger}"


def _signature_of(crash: Row) -> str:
    """Signs a crash from its stored trace, so that one bug keeps one name throughout its history."""
    stack = read_stack(crash["trace"]) if crash["trace"] else None
    own = stack.own_frame(crash["component"]) if stack else None
    return signature(crash["provider"] or crash["component"], stack, own, crash["message"])
