"""Why a process under `tflogs run` crashed, from the end of its log and stderr. No store is involved."""

from tflogs.analysis.explain.cause import cause, tool_name
from tflogs.enrich.enricher import Source
from tflogs.load.parsing import ProcessEnd, parse_log
from tflogs.redact.policy import Policy
from tflogs.redact.redactor import redact_bytes
from tflogs.wire.protocol import Chunk, Process


def explain_excerpt(excerpt: Chunk) -> list[str]:
    """Returns sentences on the crashes in an excerpt, and none if nothing crashed."""
    source = Source(excerpt.header.source_id, excerpt.header.path, {}, 0)
    # Enrichment takes only clean text, and any client can send this.
    policy = Policy().keeping(excerpt.header.kept or ())
    log, stderr = (redact_bytes(text, policy) for text in (excerpt.log + excerpt.tail, excerpt.stderr))
    end = ProcessEnd(excerpt.header.process or Process(), [stderr], is_whole=True)
    outputs = [output.rows for output in parse_log(source, [log], end)]
    runs, crashes = ([row for rows in outputs for row in rows[table]] for table in ("runs", "crashes"))
    return cause(crashes, tool_name(runs[-1]), runs[-1]["oom_killed"]) if crashes else []
