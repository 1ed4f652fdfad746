"""Why a process under `tflogs run` crashed, from the end of its log and stderr. No store is involved."""

from tflogs.analysis.explain.cause import cause, tool_name
from tflogs.enrich.enricher import Enricher, Source
from tflogs.redact.policy import Policy
from tflogs.redact.redactor import redact_bytes
from tflogs.wire.protocol import Chunk, Process


def explain_excerpt(excerpt: Chunk) -> list[str]:
    """Returns sentences on the crashes in an excerpt, and none if nothing crashed."""
    enricher = Enricher(Source(excerpt.header.source_id, excerpt.header.path, {}, 0))
    # Enrichment takes only clean text, and any client can send this.
    policy = Policy().keeping(excerpt.header.kept or ())
    log, stderr = (redact_bytes(text, policy) for text in (excerpt.log + excerpt.tail, excerpt.stderr))
    outputs = [enricher.feed(log).rows]
    outputs += (one.rows for one in enricher.finish_process(excerpt.header.process or Process(), [stderr]))
    runs, crashes = ([row for rows in outputs for row in rows[table]] for table in ("runs", "crashes"))
    return cause(crashes, tool_name(runs[-1]), runs[-1]["oom_killed"]) if crashes else []
