"""Enriches logs without a store. The tables go to scratch files, so that memory does not grow with the log."""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager

import pyarrow.parquet as pq

from tflogs.analysis.explain.story import LOOSE_SOURCE_ID
from tflogs.enrich.enricher import Source
from tflogs.errors import BadInputError
from tflogs.load.parsing import parse_log, redact_log
from tflogs.parse import events
from tflogs.parse.recognise import Recogniser
from tflogs.redact.policy import Policy
from tflogs.redact.redactor import redact_name
from tflogs.store.delta import now
from tflogs.store.query import LooseTables
from tflogs.store.scratch import scratch_folder
from tflogs.tables import ENRICHED, EVENTS, TABLES


@contextmanager
def loose_tables(path: str, chunks: Iterable[bytes], policy: Policy) -> Iterator[LooseTables]:
    """Yields the tables of one log, given as the chunks of its file."""
    with scratch_folder() as scratch:
        with ExitStack() as stack:
            schemas = {table.name: table.schema for table in ENRICHED} | {EVENTS.name: events.SCHEMA}
            writers = {
                name: stack.enter_context(pq.ParquetWriter(scratch / f"{name}.parquet", schema, store_schema=False))
                for name, schema in schemas.items()
            }
            source, recogniser = Source(LOOSE_SOURCE_ID, redact_name(path, policy), {}, now()), Recogniser()
            for output in parse_log(source, redact_log(chunks, policy, recogniser)):
                for block in output.events:
                    writers[EVENTS.name].write_table(block)
                for name, rows in output.rows.items():
                    if rows:
                        writers[name].write_table(TABLES[name].from_rows(rows))
        if recogniser.is_empty:
            raise BadInputError("the file is empty")
        yield LooseTables(scratch)
